#include "source/mysql/replica.h"

#include <strings.h>

#include "base/random.h"
#include "base/words.h"
#include "db/mysql/errors.h"

/* ---- Filters ---- */

/* Columns of SHOW REPLICA STATUS. The first ones name tables that are ignored. */
static const char *const filters[] = {
    "Replicate_Ignore_Table",      "Replicate_Wild_Ignore_Table", "Replicate_Ignore_DB",  "Replicate_Do_DB",
    "Replicate_Do_Table",          "Replicate_Wild_Do_Table",     "Replicate_Rewrite_DB", "Replicate_Ignore_Server_Ids",
    "Replicate_Ignore_Domain_Ids", "Replicate_Do_Domain_Ids"};
enum {
    TABLE_FILTERS = 2
};

/*
 * No filter stays within what it names. One by database drops every statement of a session that has that as its
 * default, and one by table a whole RENAME or cascade that involves it. But hosted replicas ignore some of the
 * server's own tables, which no statement has together with the user's.
 */
static bool has_only_system_tables(const char *list, const schema_list *tables)
{
    static const char spaces[] =
        "mysql|sys|performance_schema|performance\\_schema|information_schema|information\\_schema";
    for (const char *item = list; *item; item += strcspn(item, ","), item += *item == ',')
        if (!words_find(spaces, bytes_of(item, strcspn(item, ".,"))).size)
            return false;
    for (size_t i = 0; i < tables->count; i++)
        if (words_find(spaces, bytes_of_text(tables->items[i]->space)).size)
            return false;
    return true;
}

static bool refuse_filter(const char *name, const char *value, struct error *err)
{
    return error_set(err, ERROR_FAILED, "it may leave changes out, since it has %s = %.200s", name, value);
}

/* MariaDB's variables show the filters of just one of its connections, and none of those by domain or server. */
static bool show_mariadb_status(struct source *replica, struct error *err)
{
    struct my *my = &replica->my;
    if (!my_run(my, err, "SELECT @@global.replicate_events_marked_for_skip"))
        return false;
    if (strcasecmp(my_text(&my->result, 0, 0), "REPLICATE") != 0)
        return refuse_filter("replicate_events_marked_for_skip", my_text(&my->result, 0, 0), err);
    return my_run(my, err, "SHOW ALL SLAVES STATUS") ||
           (my_is_denial(my->code) &&
            error_set(err, ERROR_FAILED, "its filters cannot be seen without GRANT %s ON *.* TO %s",
                      my->version >= 100509 ? "REPLICA MONITOR" : "REPLICATION CLIENT", replica->server.account));
}

static bool check_filters(struct source *replica, const schema_list *tables, struct error *err)
{
    struct my *my = &replica->my;
    const char *skips = !my->mariadb && my->version >= 80026 ? "replica_skip_errors" : "slave_skip_errors";
    if (!my_run(my, err, "SELECT @@global.%s", skips))
        return false;
    if (!text_equal(my_text(&my->result, 0, 0), "OFF"))
        return refuse_filter(skips, my_text(&my->result, 0, 0), err);
    if (my->mariadb ? !show_mariadb_status(replica, err)
                    : !my_run(my, err, "SHOW %s STATUS", my->version >= 80022 ? "REPLICA" : "SLAVE"))
        return false;
    for (size_t row = 0; row < my->result.rows; row++) {
        for (size_t kind = 0; kind < COUNT_OF(filters); kind++) {
            const char *value = my_text(&my->result, row, my_column_named(&my->result, filters[kind]));
            if (*value && (kind >= TABLE_FILTERS || !has_only_system_tables(value, tables)))
                return refuse_filter(filters[kind], value, err);
        }
    }
    return true;
}

/* ---- Transactions ---- */

static bool refuse_strangers(struct error *err)
{
    return error_set(err, ERROR_FAILED,
                     "it has transactions that the source lacks, so it was written to, or follows another server");
}

/* MariaDB's position has only the last transaction of each domain, but its state has the last of each server too. */
static bool check_own_writes(struct my *replica, struct my *origin, struct error *err)
{
    if (!my_run(replica, err, "SELECT CONCAT(',', @@gtid_binlog_state, ','), CONCAT('-', @@global.server_id, '-')") ||
        !my_run(origin, err, "SELECT CONCAT(',', @@gtid_binlog_state, ',')"))
        return false;
    const char *own = my_text(&replica->result, 0, 1), *known = my_text(&origin->result, 0, 0);
    for (const char *at = my_text(&replica->result, 0, 0), *end; (end = strchr(at + 1, ',')); at = end) {
        size_t size = (size_t)(end - at) + 1;
        if (memmem(at, size, own, strlen(own)) && !memmem(known, strlen(known), at, size))
            return refuse_strangers(err);
    }
    return true;
}

/* A clone of the source's files has its id too, but does not see its locks. */
static bool check_is_origin(struct my *replica, struct my *origin, struct error *err)
{
    struct uuid lock = random_uuid();
    return my_run(origin, err, "DO GET_LOCK('%s', 0)", lock.text) &&
           my_run(replica, err, "SELECT IS_USED_LOCK('%s')", lock.text) &&
           my_run(origin, err, "DO RELEASE_LOCK('%s')", lock.text) &&
           (my_number(&replica->result, 0, 0) ||
            error_set(err, ERROR_FAILED, "it has the source's %s but is another server, so it cannot follow that",
                      replica->mariadb ? "server_id" : "server_uuid"));
}

/* The replica is asked first, and the source then waits for commits that it has sent but does not show yet. */
bool my_replica_has_applied(struct source *replica, struct source *origin, const schema_list *tables,
                            const char *position, bool *applied, struct error *err)
{
    *applied = text_equal(replica->server.id, origin->server.id); /* a failover has made it the source */
    if (*applied)
        return check_is_origin(&replica->my, &origin->my, err);
    struct my *my = &replica->my;
    struct log_position wanted = {0};
    struct log_point now = {0};
    struct gtid_set has = {0};
    bool ok = (log_position_parse(position, &wanted) && wanted.end.has_gtids) ||
              error_set(err, ERROR_FAILED, "only GTIDs tell how far a replica is, and the source has gtid_mode off");
    ok = ok && check_filters(replica, tables, err) &&
         my_run(my, err, "SELECT @@global.%s", my->mariadb ? "gtid_slave_pos" : "gtid_executed") &&
         server_parse_gtids(my_text(&my->result, 0, 0), &has, err) &&
         server_locate(&origin->my, &origin->server, false, &now, err) &&
         (gtid_set_covers(&now.gtids, &has) || refuse_strangers(err)) &&
         (!my->mariadb || check_own_writes(my, &origin->my, err));
    *applied = ok && gtid_set_covers(&has, &wanted.end.gtids);
    gtid_set_free(&has);
    log_point_free(&now);
    log_position_free(&wanted);
    return ok;
}
