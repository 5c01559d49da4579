#include "source/mongodb/outset.h"

#include "source/mongodb/listing.h"
#include "source/mongodb/position.h"

#define MOST_UNWANTED 1000

static bool note_collection(void *context, const char *space, const char *name, struct bytes entry, struct error *err)
{
    (void)err;
    struct outset *self = context;
    struct selector selector = self->config->selector;
    uint64_t identity = collection_identity(element_binary(element_at(entry, "info.uuid")), space, name);
    map_put(&self->present, MAP_KEY(identity), self);
    if (self->unwanted_count < MOST_UNWANTED && !selector.selects(selector.self, space, name))
        BCON_APPEND(self->unwanted, element_index(self->unwanted_count++).text, "{", "db", BCON_UTF8(space), "coll",
                    BCON_UTF8(name), "}");
    return true;
}

/* A sharded cluster does tell its id, and there resharding replaces a collection without a drop. */
bool outset_read(struct outset *self, struct mongo *mongo, const struct source_config *config, struct error *err)
{
    *self = (struct outset){bson_new(), config, .is_proven = mongo->topology == MONGO_SHARDED};
    return mongo_listing_walk(mongo, (struct listing_visitor){note_collection, self}, err) &&
           (self->is_proven || cluster_time_now(mongo, &self->time, err));
}

void outset_free(struct outset *self)
{
    bson_destroy(self->unwanted);
    map_free(&self->present);
    free(self->missing.items);
    free(self->gap);
}

void outset_follow(struct outset *self, const struct schema *table, uint64_t tag)
{
    self->is_proven = self->is_proven || map_get(&self->present, MAP_KEY(table->table));
    if (!self->is_proven)
        ARRAY_PUSH(self->missing, tag);
}

void outset_note_gap(struct outset *self, const char *cause)
{
    text_replace(&self->gap, cause);
}

/* The stream is open by now, so only a restart acts on this. */
static bool lose_log(const struct source_config *config, const char *cause, struct error *err)
{
    bool restarts = options_number(config->options, "runtime.max_restarts");
    return error_set(err, ERROR_LOG_LOST, "%s%s", cause,
                     restarts ? "" : ". To apply source.on_log_lost, run once with --set runtime.max_restarts=1");
}

static bool refuse_stranger(const struct source_config *config, struct error *err)
{
    static const char cause[] = "the replica set has none of the task's collections, and its oplog does not say where "
                                "they went, so it is another one";
    if (text_equal(options_text(config->options, "source.on_other_server"), "resync"))
        return lose_log(config, cause, err);
    return error_set(
        err, ERROR_FAILED,
        "%s. Check the source URL. If it is to take over, run once with --set source.on_other_server=resync", cause);
}

bool outset_prove(struct outset *self, const struct watched_set *tables, uint64_t done, bool *is_proven,
                  struct error *err)
{
    if (!self->is_proven && (!self->missing.count || done >= self->time)) {
        for (size_t i = 0; i < self->missing.count; i++)
            if (map_get(&tables->by_tag, MAP_KEY(self->missing.items[i])))
                return refuse_stranger(self->config, err);
        self->is_proven = true;
    }
    *is_proven = self->is_proven;
    return !self->is_proven || !self->gap || lose_log(self->config, self->gap, err);
}
