#include "target/mongodb/writing.h"

#include "target/inplace/completion.h"
#include "target/mongodb/encoder.h"
#include "target/mongodb/selecting.h"
#include "target/mongodb/table.h"
#include "target/mongodb/transaction.h"

#define DONE UINT32_MAX
#define WINDOW_AFTER_REFUSAL 16

static bool write_whole(struct inplace_table *table, struct request *request, struct error *err)
{
    return transaction_write(table_of(table)->target, request, NULL, NULL, err);
}

/* ---- Removing ---- */

bool writing_remove_ids(struct inplace_table *table, struct bytes ids, struct error *err)
{
    struct request request = home_request(home_of(table), REQUEST_DELETE);
    bool ok = true;
    for (struct cursor in = cursor_over(ids); ok && cursor_left(&in);) {
        request_delete_ids(&request, &in);
        ok = write_whole(table, &request, err);
    }
    request_free(&request);
    return ok;
}

bool writing_remove(const struct applying *work, const struct batch *batch, row_list rows, struct error *err)
{
    const struct home *home = home_of(work->table);
    if (!home->exists)
        return true;
    struct buffer ids = {0};
    select_ids(home->form, batch, rows, &ids);
    bool ok = writing_remove_ids(work->table, buffer_bytes(&ids), err);
    buffer_free(&ids);
    return ok;
}

/* Only in a sharded collection can an id be of several documents. */
bool writing_remove_located(const struct applying *work, const struct batch *locators, struct error *err)
{
    const struct home *home = home_of(work->table);
    struct request request = home_request(home, REQUEST_DELETE);
    struct buffer ids = {0};
    bool ok = true;
    for (uint32_t row = 0; ok && row < locators->rows; row++) {
        struct bytes locator = column_bytes(locators->columns, row);
        struct element id = element_at(locator, "_id.$eq");
        if (!home->shard_key.size) {
            ids_add(&ids, id);
            continue;
        }
        request_delete(&request, locator, true);
        if (request.is_undoable)
            ids_add(&request.ids, id);
        ok = !request_is_full(&request) || write_whole(work->table, &request, err);
    }
    ok = ok && write_whole(work->table, &request, err) && writing_remove_ids(work->table, buffer_bytes(&ids), err);
    buffer_free(&ids);
    request_free(&request);
    return ok;
}

/* ---- Adding ---- */

struct adding {
    const struct applying *work;
    const struct batch *batch;
    enum insertion how;
    bool *added;        /* if it gives up at a refusal */
    row_list rows;      /* DONE for one that is refused or set aside */
    row_list places;    /* among those, of the request's operations */
    row_list set_aside; /* that no replacement can be */
    struct encoder encoder;
    struct buffer document;
    struct request request;
};

static bool refuse(struct adding *self, size_t place, uint32_t column, struct error *err)
{
    uint32_t row = self->rows.items[place];
    self->rows.items[place] = DONE;
    if (self->added)
        *self->added = false;
    return self->added || refuse_row(self->work->refused, self->batch, row, column, err);
}

/* Takes rows from `*place` on. */
static bool fill_request(struct adding *self, size_t *place, size_t most, struct error *err)
{
    struct request *request = &self->request;
    for (self->places.count = 0; *place < self->rows.count && request->count < most && !request_is_full(request);
         ++*place) {
        uint32_t *row = &self->rows.items[*place];
        self->document.size = 0;
        if (*row == DONE)
            continue;
        if (!mongo_encoder_document(&self->encoder, *row, &self->document, err)) {
            if (!refuse(self, *place, self->encoder.blamed, err))
                return false;
        } else if (self->how == INSERT_REPLACING && self->encoder.has_dollars) {
            ARRAY_PUSH(self->set_aside, *row);
            *row = DONE;
        } else if (request_has_room(request, self->document.size)) {
            (self->how == INSERT_REPLACING ? request_upsert : request_insert)(request, buffer_bytes(&self->document));
            if (self->encoder.has_moved)
                ids_add(&request->moved, element_at(buffer_bytes(&self->document), "_id"));
            ARRAY_PUSH(self->places, (uint32_t)*place);
        } else {
            break;
        }
    }
    return true;
}

/* A refusal loses its whole request, so the next ones are short. */
static bool add_all(struct adding *self, struct error *err)
{
    struct target *target = table_of(self->work->table)->target;
    size_t most = request_most_operations(target->config);
    for (size_t done = 0, window = most; done < self->rows.count && (!self->added || *self->added);) {
        size_t end = done;
        struct refusal refusal;
        bool is_refused;
        if (!fill_request(self, &end, window, err) ||
            !transaction_write(target, &self->request, &refusal, &is_refused, err))
            return false;
        if (is_refused) {
            *err = refusal.cause;
            if (refusal.index >= self->places.count || !refuse(self, self->places.items[refusal.index], 0, err))
                return false;
        }
        done = is_refused ? done : end;
        window = MIN(is_refused ? MAX(refusal.index, WINDOW_AFTER_REFUSAL) : 2 * window, most);
    }
    return true;
}

/* Whether a new row's document, if it were there already, would only give its foreign fields to the row. */
static bool may_be_early(const struct inplace_table *table)
{
    return completion_carries(table, table->schema) && !home_of(table)->has_unique_index &&
           text_equal(options_text(table->target->config->options, "target.on_duplicate"), "replace");
}

static bool add(struct adding self, row_list rows, struct error *err)
{
    struct inplace_table *table = self.work->table;
    if (!home_of(table)->exists && !table_start_afresh(table_of(table), table->schema, err))
        return false;
    struct home *home = home_of(table);
    home_fit(home, self.batch->schema, table->schema);
    for (size_t i = 0; i < rows.count; i++)
        ARRAY_PUSH(self.rows, rows.items[i]);
    self.request = home_request(home, self.how == INSERT_REPLACING ? REQUEST_UPDATE : REQUEST_INSERT);
    self.request.keeps_others = self.how == INSERT_CARRYING || may_be_early(table);
    mongo_encoder_init(&self.encoder, home->form, self.batch, self.how == INSERT_CARRYING);
    bool ok = add_all(&self, err);
    mongo_encoder_free(&self.encoder);
    request_free(&self.request);
    buffer_free(&self.document);
    ok = ok && (!self.set_aside.count || (writing_remove(self.work, self.batch, self.set_aside, err) &&
                                          writing_insert(self.work, self.batch, self.set_aside, INSERT_ADDING, err)));
    free(self.rows.items);
    free(self.places.items);
    free(self.set_aside.items);
    return ok;
}

bool writing_insert(const struct applying *work, const struct batch *batch, row_list rows, enum insertion how,
                    struct error *err)
{
    return add((struct adding){work, batch, how}, rows, err);
}

bool writing_try_insert(const struct applying *work, const struct batch *batch, row_list rows, bool *added,
                        struct error *err)
{
    *added = true;
    return add((struct adding){work, batch, INSERT_ADDING, added}, rows, err);
}
