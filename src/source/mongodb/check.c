#include "source/mongodb/check.h"

#include "model/print.h"
#include "source/mongodb/change_log.h"
#include "source/mongodb/collection.h"
#include "source/mongodb/listing.h"
#include "source/mongodb/position.h"

struct checking {
    struct source *source;
    struct report *report;
    size_t without_images;
    const char *images_command; /* for the first of those */
};

static bool check_stream(struct mongo *mongo, struct report *report, struct error *err)
{
    if (mongo->topology == MONGO_STANDALONE)
        report_add(report, FINDING_FAILED, "change stream",
                   "a standalone server has no oplog, so changes cannot be followed",
                   "restart mongod with --replSet rs0 and run rs.initiate() once, or set source.read to full");
    else if (mongo->version < MONGO_VERSION(4, 2, 0))
        report_add(report, FINDING_FAILED, "change stream", "following changes needs MongoDB 4.2 or later",
                   "upgrade the server, or set source.read to full");
    else if (change_log_try(mongo, err))
        report_add(report, FINDING_OK, "change stream", "the user can follow changes", NULL);
    else if (mongo->code == MONGO_UNAUTHORIZED)
        report_add(report, FINDING_FAILED, "privileges",
                   mongo->settings.database
                       ? "the user lacks find or changeStream on the database"
                       : "the URL names no database, and the user lacks find or changeStream on all of them",
                   mongo_listing_grant_read(mongo, &report->arena));
    else
        return error_wrap(err, "opening a change stream");
    return true;
}

bool mongo_check_admit(struct source *source, bool fresh, struct error *err)
{
    (void)fresh;
    struct report report = {0};
    bool ok = check_stream(&source->mongo, &report, err) && report_demand(&report, err);
    report_free(&report);
    return ok;
}

static bool note_oplog(struct checking *self, struct error *err)
{
    struct mongo *mongo = &self->source->mongo;
    struct arena *arena = &self->report->arena;
    uint64_t first, now;
    if (!change_log_first_time(mongo, &first, err) || !cluster_time_now(mongo, &now, err))
        return false;
    if (first)
        report_add(self->report, FINDING_OK, "oplog",
                   arena_format(arena, "it reaches back %.1f hours; a longer pause may cost a copy of every table",
                                (CLUSTER_SECONDS(now) - CLUSTER_SECONDS(first)) / 3600.0),
                   NULL);
    else if (mongo->topology == MONGO_REPLICA_SET)
        report_add(
            self->report, FINDING_NOTE, "oplog",
            "the user cannot read it. So if the database has had no change since its copy, a restart of the server "
            "may count as a restore from a backup, and cost a copy of every table",
            mongo_listing_grant(mongo, "read", "local", arena));
    return true;
}

static const char *images_command(const char *space, const char *name, struct arena *arena)
{
    struct buffer out = {0};
    buffer_puts(&out, "db.getSiblingDB(");
    print_json_string(&out, bytes_of_text(space));
    buffer_puts(&out, ").runCommand({\"collMod\": ");
    print_json_string(&out, bytes_of_text(name));
    buffer_puts(&out, ", \"changeStreamPreAndPostImages\": {\"enabled\": true}})");
    const char *command = arena_copy(arena, buffer_bytes(&out));
    buffer_free(&out);
    return command;
}

static bool note_collection(void *context, const char *space, const char *name, struct bytes entry, struct error *err)
{
    (void)err;
    struct checking *self = context;
    struct selector selector = self->source->config->selector;
    struct arena *arena = &self->report->arena;
    const char *type = element_text(element_at(entry, "type"));
    if (!selector.selects(selector.self, space, name))
        return true;
    if (text_equal(type, "view"))
        report_add(self->report, FINDING_NOTE, arena_format(arena, "%s.%s", space, name),
                   "it is a view, and views are left out", NULL);
    else if (text_equal(type, "collection") &&
             !element_integer(element_at(entry, "options.changeStreamPreAndPostImages.enabled")) &&
             !self->without_images++)
        self->images_command = images_command(space, name, arena);
    return true;
}

static void note_guarantees(struct checking *self)
{
    const struct source *source = self->source;
    if (source->config->uses_log && self->without_images)
        report_add(self->report, FINDING_NOTE, "post-images",
                   arena_format(&self->report->arena,
                                "%zu of the collections keep none, so their updated documents are looked up, and may "
                                "be newer than the rest of a checkpoint. Whole transactions and histories need them",
                                self->without_images),
                   source->mongo.version >= MONGO_VERSION(6, 0, 0) ? self->images_command : "upgrade to MongoDB 6");
    if (!mongo_session_has_snapshots(source))
        report_add(self->report, FINDING_NOTE, "snapshots",
                   "a copy alone, and that of a table which keeps a history, will not be of one moment",
                   "that needs a replica set or a cluster of MongoDB 5 or later, and source.copy.snapshot on");
}

static bool check_table(struct checking *self, const struct schema *table, struct error *err)
{
    struct mongo *mongo = &self->source->mongo;
    struct arena *arena = &self->report->arena;
    const char *subject = arena_format(arena, "%s.%s", table->space, table->name);
    bson_t *query =
        BCON_NEW("find", BCON_UTF8(table->name), "limit", BCON_INT32(1), "projection", "{", "_id", BCON_INT32(1), "}");
    if (mongo_run(mongo, table->space, query, err))
        report_add(self->report, table->problem ? FINDING_FAILED : FINDING_OK, subject,
                   table->problem ? table->problem : "can be synced", NULL);
    else if (mongo->code == MONGO_UNAUTHORIZED)
        report_add(self->report, FINDING_FAILED, subject, "this user may not read it",
                   mongo_listing_grant(mongo, "read", table->space, arena));
    else if (mongo->code)
        report_add(self->report, FINDING_FAILED, subject, err->message, NULL);
    else
        return false;
    return true;
}

/* Post-images cost the server space, and a mirror is right without them, so `fix` does not turn them on. */
bool mongo_check_source(struct source *source, const schema_list *tables, bool fix, struct report *report,
                        struct error *err)
{
    static const char *const topologies[] = {"a standalone server", "a replica set", "a sharded cluster"};
    (void)fix;
    struct mongo *mongo = &source->mongo;
    struct checking self = {source, report};
    report_add(report, FINDING_OK, "source",
               arena_format(&report->arena, "MongoDB %u.%u.%u, %s, %s TLS", mongo->version / 10000,
                            mongo->version / 100 % 100, mongo->version % 100, topologies[mongo->topology],
                            mongoc_uri_get_tls(mongo->settings.uri) ? "with" : "without"),
               NULL);
    bool ok = (!source->config->uses_log || (check_stream(mongo, report, err) && note_oplog(&self, err))) &&
              mongo_listing_walk(mongo, (struct listing_visitor){note_collection, &self}, err);
    if (ok)
        note_guarantees(&self);
    for (size_t i = 0; ok && i < tables->count; i++)
        ok = check_table(&self, tables->items[i], err);
    return ok;
}
