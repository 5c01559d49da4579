/* AWS Glue's Data Catalog. A table's parameters name its metadata file, and its version id makes an update a swap. */
#include <strings.h>

#include "iceberg/catalog/client.h"
#include "iceberg/catalog/driver.h"
#include "iceberg/metadata.h"

#define LOCATION_PARAMETER "metadata_location"
#define LONGEST_COLUMN_NAME 255

struct glue_catalog {
    struct catalog catalog;
    struct client client;
    const char *url, *id;
};

/* ---- Calls ---- */

static bool is_among(const char *name, const char *names)
{
    const char *at = *name ? strstr(names, name) : NULL;
    return at && (at == names || at[-1] == ' ') && (!at[strlen(name)] || at[strlen(name)] == ' ');
}

/* The name of the exception in a reply, without the namespace that it may have. */
static const char *exception_of(struct reply reply)
{
    const char *type = json_text_at(reply.json, "__type");
    return !type ? "" : strchr(type, '#') ? strchr(type, '#') + 1 : type;
}

static bool refusal(const struct glue_catalog *self, const char *action, struct reply reply, struct error *err)
{
    const char *exception = exception_of(reply);
    if (!*exception && !reply.reason)
        return client_reject_reply(self->catalog.traits.title, reply, err);
    enum error_kind kind = ERROR_FAILED;
    if (is_among(exception, "EntityNotFoundException"))
        kind = ERROR_NOT_FOUND;
    else if (is_among(exception, "ConcurrentModificationException AlreadyExistsException VersionMismatchException"))
        kind = ERROR_CONFLICT;
    else if (http_status_may_pass(reply.status) ||
             is_among(exception, "ThrottlingException OperationTimeoutException InternalServiceException"))
        kind = ERROR_TRANSIENT;
    error_format(err, kind, "%s refused %s (HTTP %ld%s%.80s)%s%.500s%s%s", self->catalog.traits.title, action,
                 reply.status, *exception ? ", " : "", exception, reply.reason ? ": " : "",
                 reply.reason ? reply.reason : "", reply.fix ? ". " : "", reply.fix ? reply.fix : "");
    if (!reply.fix && is_among(exception, "AccessDeniedException")) {
        struct error cause = *err;
        error_format(err, kind, "%s. Allow glue:%s for these credentials", cause.message, action);
    }
    return false;
}

/* A gateway's own page must pass neither for a success nor for a missing table. */
static bool is_whole(const char *action, struct reply reply)
{
    if (text_equal(action, "GetTable"))
        return json_is_object(json_object_get(reply.json, "Table"));
    return text_starts_with(action, "Get") ? json_is_object(reply.json) : reply.json || reply.is_empty;
}

/* Takes `request`. `*answer`, unless that is NULL, is the caller's after a success. */
static bool call(struct glue_catalog *self, const char *action, json_t *request, json_t **answer, struct error *err)
{
    if (self->id)
        json_object_set_new(request, "CatalogId", json_string(self->id));
    char *target = text_format("X-Amz-Target: AWSGlue.%s", action);
    struct call post = {"POST",
                        self->url,
                        {"Content-Type: application/x-amz-json-1.1", target},
                        .once = text_equal(action, "DeleteTable")};
    struct reply reply = {0};
    bool ok;
    unsigned failures = 0;
    do { /* Glue throttles with status 400, and has then done nothing. */
        json_decref(reply.json);
        post.body = json_incref(request);
        ok = client_call(&self->client, post, &reply, err);
    } while (ok && text_equal(exception_of(reply), "ThrottlingException") && http_back_off(++failures));
    ok = ok && (reply.status == 200 || refusal(self, action, reply, err)) &&
         (is_whole(action, reply) || client_reject_reply(self->catalog.traits.title, reply, err));
    if (ok && answer)
        *answer = json_incref(reply.json);
    json_decref(reply.json);
    json_decref(request);
    free(target);
    return ok;
}

static json_t *name_table(struct table_name name)
{
    return json_pack("{ss ss}", "DatabaseName", name.space, "Name", name.name);
}

/* The caller releases `*table`, which is NULL if there is none. */
static bool get_table(struct glue_catalog *self, struct table_name name, json_t **table, struct error *err)
{
    json_t *answer = NULL;
    bool ok = call(self, "GetTable", name_table(name), &answer, err) || err->kind == ERROR_NOT_FOUND;
    *table = json_incref(json_object_get(answer, "Table"));
    json_decref(answer);
    return ok;
}

/* NULL unless it is an Iceberg table. */
static const char *metadata_uri_of(const json_t *table)
{
    const json_t *parameters = json_object_get(table, "Parameters");
    const char *type = json_text_at(parameters, "table_type");
    return type && strcasecmp(type, "iceberg") == 0 ? json_text_at(parameters, LOCATION_PARAMETER) : NULL;
}

/* ---- Reading ---- */

/* Appends the names on every page. Takes `request`. */
static bool list_names(struct glue_catalog *self, const char *action, json_t *request, const char *list_key,
                       bool only_iceberg, text_list *names, struct error *err)
{
    bool ok = true;
    for (bool more = true; ok && more;) {
        json_t *page = NULL;
        ok = call(self, action, json_copy(request), &page, err);
        const json_t *items = json_object_get(page, list_key);
        for (size_t i = 0; i < json_array_size(items); i++) {
            const json_t *item = json_array_get(items, i);
            if (json_text_at(item, "Name") && (!only_iceberg || metadata_uri_of(item)))
                ARRAY_PUSH(*names, text_copy(json_text_at(item, "Name")));
        }
        json_t *token = json_object_get(page, "NextToken");
        more = json_string_length(token) && !json_equal(token, json_object_get(request, "NextToken"));
        json_object_set(request, "NextToken", token);
        json_decref(page);
    }
    json_decref(request);
    return ok;
}

static bool glue_list(struct catalog *catalog, const char *space, struct arena *arena, name_list *names,
                      struct error *err)
{
    struct glue_catalog *self = (struct glue_catalog *)catalog;
    text_list spaces = {0};
    if (space)
        ARRAY_PUSH(spaces, text_copy(space));
    bool ok = space || list_names(self, "GetDatabases", json_object(), "DatabaseList", false, &spaces, err);
    for (size_t i = 0; ok && i < spaces.count; i++) {
        text_list tables = {0};
        ok = list_names(self, "GetTables", json_pack("{ss}", "DatabaseName", spaces.items[i]), "TableList", !space,
                        &tables, err) ||
             err->kind == ERROR_NOT_FOUND || (!space && err->kind == ERROR_FAILED); /* one that is not for us to see */
        for (size_t k = 0; k < tables.count; k++)
            ARRAY_PUSH(*names,
                       (struct table_name){arena_text(arena, spaces.items[i]), arena_text(arena, tables.items[k])});
        text_list_clear(&tables);
    }
    text_list_clear(&spaces);
    return ok;
}

static bool glue_locate(struct catalog *catalog, struct table_name name, struct catalog_entry *entry, struct error *err)
{
    json_t *table;
    bool ok = get_table((struct glue_catalog *)catalog, name, &table, err);
    *entry = (struct catalog_entry){text_copy(metadata_uri_of(table))};
    if (table && !entry->uri)
        ok = error_set(err, ERROR_TABLE,
                       "Glue has a table of this name that is no Iceberg table. Drop it there, or choose another name "
                       "with `into`");
    json_decref(table);
    return ok;
}

/* ---- Columns, which Glue's console and Lake Formation show. Engines read the metadata file. ---- */

/* NULL for a type that only other engines write. */
static const char *hive_type(const char *type)
{
    static const char *const types[][2] = {{"boolean", "boolean"},     {"int", "int"},
                                           {"long", "bigint"},         {"float", "float"},
                                           {"double", "double"},       {"date", "date"},
                                           {"string", "string"},       {"binary", "binary"},
                                           {"timestamp", "timestamp"}, {"timestamptz", "timestamp"}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(type, types[i][0]))
            return types[i][1];
    return type && text_starts_with(type, "decimal(") ? type : NULL;
}

static json_t *describe_column(const json_t *field)
{
    const char *element = hive_type(json_text_at(json_object_get(field, "type"), "element"));
    const char *plain = hive_type(json_text_at(field, "type"));
    json_t *type = element ? json_sprintf("array<%s>", element) : json_string(plain ? plain : "string");
    return json_pack("{sO so s{so ss ss}}", "Name", json_object_get(field, "name"), "Type", type, "Parameters",
                     "iceberg.field.id", json_sprintf("%lld", (long long)json_int_at(field, "id")),
                     "iceberg.field.optional", json_is_true(json_object_get(field, "required")) ? "false" : "true",
                     "iceberg.field.current", "true");
}

static bool is_listable(const char *name)
{
    return name && *name && strlen(name) <= LONGEST_COLUMN_NAME && !strpbrk(name, "\r\n");
}

static bool glue_describe(const json_t *base, const json_t *next, json_t **description, struct error *err)
{
    (void)base, (void)err;
    const json_t *fields = json_object_get(metadata_current_schema(next), "fields");
    json_t *columns = json_array();
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (is_listable(json_text_at(json_array_get(fields, i), "name")))
            json_array_append_new(columns, describe_column(json_array_get(fields, i)));
    *description = json_pack("{ss so}", "Location", json_text_at(next, "location"), "Columns", columns);
    return true;
}

/* ---- Writing ---- */

/* An update replaces the whole table, so it repeats what others have set. `stored` may be NULL. */
static json_t *table_input(const json_t *stored, const char *name)
{
    static const char *const kept[] = {"Description", "Owner", "Retention", "StorageDescriptor", "Parameters"};
    json_t *input =
        json_pack("{ss ss s{ss}}", "Name", name, "TableType", "EXTERNAL_TABLE", "Parameters", "table_type", "ICEBERG");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_object_get(stored, kept[i]) && !json_is_null(json_object_get(stored, kept[i])))
            json_object_set_new(input, kept[i], json_deep_copy(json_object_get(stored, kept[i])));
    return input;
}

static bool create_table(struct glue_catalog *self, const char *space, json_t *input, struct error *err)
{
    for (bool has_database = false;; has_database = true) {
        if (call(self, "CreateTable", json_pack("{ss sO}", "DatabaseName", space, "TableInput", input), NULL, err))
            return true;
        if (has_database || err->kind != ERROR_NOT_FOUND ||
            (!call(self, "CreateDatabase", json_pack("{s{ss}}", "DatabaseInput", "Name", space), NULL, err) &&
             err->kind != ERROR_CONFLICT))
            return false;
    }
}

/* Glue would otherwise keep every version, until their quota stops all commits. */
static bool update_table(struct glue_catalog *self, const char *space, const json_t *stored, json_t *input,
                         struct error *err)
{
    const char *version = json_text_at(stored, "VersionId");
    if (!version)
        return error_set(err, ERROR_FAILED,
                         "%s gives its tables no version id, so no commit to it would be safe. Check "
                         "target.catalog.uri, or use another kind of catalog",
                         self->catalog.traits.title);
    json_t *request = json_pack("{ss sO ss sb}", "DatabaseName", space, "TableInput", input, "VersionId", version,
                                "SkipArchive", true);
    if (call(self, "UpdateTable", request, NULL, err))
        return true;
    err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_CONFLICT : err->kind;
    return false;
}

static bool glue_swap(struct catalog *catalog, const struct catalog_swap *swap, size_t count, struct error *err)
{
    (void)count;
    struct glue_catalog *self = (struct glue_catalog *)catalog;
    json_t *stored = NULL;
    if (swap->expected && !get_table(self, swap->name, &stored, err))
        return false;
    json_t *input = table_input(stored, swap->name.name);
    json_t *parameters = json_object_get(input, "Parameters");
    json_object_set(input, "StorageDescriptor", swap->description);
    json_object_set_new(parameters, LOCATION_PARAMETER, json_string(swap->next));
    bool ok;
    if (!swap->expected) {
        ok = create_table(self, swap->name.space, input, err);
    } else if (text_equal(metadata_uri_of(stored), swap->expected)) {
        json_object_set_new(parameters, "previous_" LOCATION_PARAMETER, json_string(swap->expected));
        ok = update_table(self, swap->name.space, stored, input, err);
    } else {
        ok = error_set(err, ERROR_CONFLICT, "someone else has changed %s.%s", swap->name.space, swap->name.name);
    }
    json_decref(input);
    json_decref(stored);
    return ok;
}

static bool glue_drop(struct catalog *catalog, struct table_name name, struct error *err)
{
    return call((struct glue_catalog *)catalog, "DeleteTable", name_table(name), NULL, err) ||
           err->kind == ERROR_NOT_FOUND;
}

/* Glue has no rename, so for a moment the table has both names. */
static bool glue_rename(struct catalog *catalog, struct table_name from, struct table_name to, struct error *err)
{
    struct glue_catalog *self = (struct glue_catalog *)catalog;
    json_t *stored;
    if (!get_table(self, from, &stored, err))
        return false;
    json_t *input = table_input(stored, to.name);
    bool ok = !stored || (create_table(self, to.space, input, err) && glue_drop(catalog, from, err));
    json_decref(input);
    json_decref(stored);
    return ok;
}

/* ---- The rest ---- */

static const char *glue_find_fault(const struct catalog *catalog, const char *name)
{
    (void)catalog;
    return catalog_find_aws_fault(name);
}

static void glue_close(struct catalog *catalog)
{
    client_close(&((struct glue_catalog *)catalog)->client);
    free(catalog);
}

bool catalog_open_glue(const struct options *options, const char *url, struct storage *storage,
                       struct catalog **catalog, struct error *err)
{
    static const struct catalog_driver driver = {
        .close = glue_close,
        .list = glue_list,
        .locate = glue_locate,
        .swap = glue_swap,
        .find_fault = glue_find_fault,
        .describe = glue_describe,
        .rename = glue_rename,
        .drop = glue_drop,
    };
    struct glue_catalog *self = memory_zeroed(1, sizeof *self);
    struct arena *arena = &self->catalog.arena;
    self->catalog.driver = &driver;
    self->id = options_text(options, "target.catalog.id");
    client_open(&self->client, options, storage, "glue");
    const char *region = aws_region(self->client.aws);
    url = url ? url : aws_endpoint(self->client.aws, "GLUE");
    url = url ? url : arena_format(arena, "https://glue.%s.%s", region, aws_domain(region));
    if (!client_check_url("target.catalog.uri", url, arena, &url, err)) {
        catalog_close(&self->catalog);
        return false;
    }
    self->url = arena_format(arena, "%s/", url);
    self->catalog.traits = (struct catalog_traits){arena_format(arena, "Glue at %s", url), CUSTODY_FILES,
                                                   CLIENT_CONCURRENCY, .most_at_once = 1};
    *catalog = &self->catalog;
    return true;
}
