#include "target/kafka/renewal.h"

#include "target/kafka/decoder.h"
#include "target/kafka/fills.h"
#include "target/kafka/steps.h"
#include "target/kafka/topic.h"

static bool clears_any(const struct target_writer *writer)
{
    for (size_t i = 0; writer && i < writer->steps.count; i++)
        if (writer->steps.items[i].clears)
            return true;
    return false;
}

static bool strike_copied(void *self, const struct batch *copied, struct error *err)
{
    const struct renewal *renewal = self;
    struct buffer key = {0};
    bool ok = true;
    for (uint32_t row = 0; ok && row < copied->rows; row++, key.size = 0) {
        if (copied->ops[row] != OP_READ || !steps_clear_row(renewal->writer, copied, row))
            continue;
        row_encoder_put_key(renewal->table->encoder, &key, copied, row);
        ok = shelf_put(renewal->latest, buffer_bytes(&key), bytes_of(NULL, 0), err);
    }
    buffer_free(&key);
    return ok;
}

bool renewal_prepare(struct renewal *renewal, struct error *err)
{
    struct target_table *table = renewal->table;
    const struct target_writer *writer = renewal->writer;
    if (!table->posted.layout.schema || table->layout.appends ||
        !(renewal->resends || table->is_new || clears_any(writer)))
        return true;
    bool ok = topic_compact(table->target, &table->posted, &renewal->latest, err);
    for (size_t i = 0; ok && renewal->latest && writer && i < writer->steps.count; i++) {
        struct overlaid overlaid = {renewal->overlay, &writer->steps.items[i], {strike_copied, renewal}};
        ok = step_read(table, overlaid.step, (struct sink){overlay_take, &overlaid}, err);
    }
    renewal->overlay->seen = 0;
    return ok;
}

void renewal_free(struct renewal *renewal)
{
    shelf_close(renewal->latest);
}

struct pass {
    const struct renewal *renewal;
    struct sender *sender;
    struct row_decoder *decoder;
    struct row_encoder *old_encoder;
    struct batch *old, *now; /* one row */
    struct buffer key;
};

/* Puts the message's row into `old`, and into `now` if it stays and is to be sent again. Returns whether it goes. */
static bool judge(struct pass *pass, struct bytes key, struct bytes value)
{
    const struct renewal *renewal = pass->renewal;
    batch_clear(pass->old);
    batch_clear(pass->now);
    bool is_read = row_decoder_read(pass->decoder, &(struct kafka_record){.key = key, .value = value}, pass->old);
    bool goes = renewal->table->is_new || (renewal->writer && (is_read || !renewal->table->shard_id) &&
                                           steps_clear_row(renewal->writer, pass->old, 0));
    if (!goes && renewal->resends)
        layout_take_rows(pass->now, pass->old);
    return goes;
}

static bool remove_outdated(void *self, struct bytes key, struct bytes value, struct error *err)
{
    struct pass *pass = self;
    bool goes = judge(pass, key, value);
    if (pass->now->rows) {
        pass->key.size = 0;
        row_encoder_put_key(pass->renewal->table->encoder, &pass->key, pass->now, 0);
        goes = !bytes_equal(key, buffer_bytes(&pass->key));
    }
    bool can_tell = pass->renewal->table->posted.layout.form != FORM_JSON;
    if (!can_tell)
        batch_clear(pass->old);
    return !goes || sender_remove(pass->sender, key, pass->old_encoder, pass->old, err);
}

static bool resend(void *self, struct bytes key, struct bytes value, struct error *err)
{
    struct pass *pass = self;
    judge(pass, key, value);
    return sender_take(pass->sender, pass->now, err);
}

static bool move_history(void *self, const struct batch *old, struct error *err)
{
    struct filled *filled = self;
    const struct sender *sender = filled->sink.self;
    struct batch *rows = batch_create(sender->table->layout.schema);
    layout_take_rows(rows, old);
    bool ok = fills_take(filled, rows, err);
    batch_destroy(rows);
    return ok;
}

/* All removals come first, as one row's new key may be another's old one. */
bool renewal_send(const struct renewal *renewal, struct sender *sender, struct error *err)
{
    struct target_table *table = renewal->table;
    struct filled filled = {renewal->writer ? renewal->writer->fills : NULL, {sender_take, sender}};
    if (table->layout.appends && renewal->resends)
        return topic_read_history(table->target, &table->posted, (struct sink){move_history, &filled}, err);
    if (!renewal->latest)
        return true;
    struct layout last = layout_for_reading(&table->posted.layout, table->layout.schema);
    struct pass pass = {renewal,
                        sender,
                        NULL,
                        row_encoder_create(&table->posted.layout, table->target->config->task),
                        batch_create(last.schema),
                        batch_create(table->layout.schema)};
    bool ok = row_decoder_create(&last, &pass.decoder, err) &&
              (renewal->moves || shelf_walk(renewal->latest, remove_outdated, &pass, err)) &&
              (!renewal->resends || shelf_walk(renewal->latest, resend, &pass, err));
    buffer_free(&pass.key);
    batch_destroy(pass.old);
    batch_destroy(pass.now);
    row_encoder_free(pass.old_encoder);
    row_decoder_free(pass.decoder);
    layout_free(&last);
    return ok;
}
