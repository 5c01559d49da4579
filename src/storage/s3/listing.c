#include "storage/s3/s3.h"

#define MOST_MARKERS 2

/* One of S3's two lists, which come in pages. */
struct list_kind {
    const char *first_parameter, *root;
    const char *key_path, *id_path;
    bool is_by_folder; /* or else of the whole bucket */
    struct {
        const char *element, *parameter;
    } markers[MOST_MARKERS]; /* say where the next page begins */
};

static const struct list_kind objects = {
    "list-type=2",
    "ListBucketResult",
    "ListBucketResult/Contents/Key",
    NULL,
    true,
    {{"NextContinuationToken", "continuation-token"}},
};

static const struct list_kind uploads_in_parts = {
    "uploads=",
    "ListMultipartUploadsResult",
    "ListMultipartUploadsResult/Upload/Key",
    "ListMultipartUploadsResult/Upload/UploadId",
    false,
    {{"NextKeyMarker", "key-marker"}, {"NextUploadIdMarker", "upload-id-marker"}},
};

static void take_page(const struct list_kind *kind, const struct xml *page, const char *prefix, text_list *found)
{
    const char *key = NULL, *id = NULL;
    for (const struct xml_leaf *leaf = page->leaves; leaf < page->leaves + page->count; leaf++) {
        key = text_equal(leaf->path, kind->key_path) ? leaf->text : key;
        id = text_equal(leaf->path, kind->id_path) ? leaf->text : id;
        if (!key || (kind->id_path && !id))
            continue;
        const char *name = kind->is_by_folder ? s3_name_under(prefix, key) : key;
        if (name)
            ARRAY_PUSH(*found, text_copy(name));
        if (name && id)
            ARRAY_PUSH(*found, text_copy(id));
        key = id = NULL;
    }
}

/* `previous` is the page before, or empty. The caller frees the result. */
static char *query_for(const struct list_kind *kind, const char *prefix, const struct xml *previous)
{
    struct buffer query = {0};
    buffer_puts(&query, kind->first_parameter);
    if (kind->is_by_folder) {
        s3_add_parameter(&query, "delimiter", "/");
        s3_add_parameter(&query, "prefix", prefix);
    }
    for (size_t i = 0; i < MOST_MARKERS && kind->markers[i].element; i++)
        if (xml_find(previous, kind->markers[i].element))
            s3_add_parameter(&query, kind->markers[i].parameter, xml_find(previous, kind->markers[i].element));
    return buffer_text(&query);
}

static bool list(struct s3 *s3, const struct list_kind *kind, const char *folder_uri, const char *end_name,
                 text_list *found, struct error *err)
{
    struct arena arena = {0};
    struct s3_object folder;
    const char *uri = arena_format(&arena, "%s%s", folder_uri, strchr(folder_uri, 0)[-1] == '/' ? "" : "/");
    bool ok = s3_split(uri, &arena, &folder, err);
    queue_wait(&s3->queue, s3_name(uri));

    struct s3_answer answer = {0};
    struct map asked = {0};
    for (bool goes_on = true; ok && goes_on;) {
        char *query = query_for(kind, folder.key, &answer.xml);
        struct s3_request request = {"GET", uri, .on_bucket = true, .query = query, .expects = kind->root};
        ok = map_put(&asked, bytes_of_text(query), &asked)
                 ? error_set(err, ERROR_FAILED,
                             "listing %s: the store does not say where its list goes on" CHECK_THE_WAY, uri)
                 : s3_send(&s3->client, &request, &answer, err);
        size_t known = found->count;
        if (ok)
            take_page(kind, &answer.xml, folder.key, found);
        bool is_past_end = end_name && found->count > known && strcmp(found->items[found->count - 1], end_name) >= 0;
        goes_on = !is_past_end && text_equal(xml_find(&answer.xml, "IsTruncated"), "true");
        free(query);
    }
    map_free(&asked);
    s3_answer_free(&answer);
    arena_free(&arena);
    return ok;
}

bool s3_list(struct backend *backend, const char *folder_uri, const char *end_name, text_list *names, struct error *err)
{
    return list((struct s3 *)backend, &objects, folder_uri, end_name, names, err);
}

bool s3_list_uploads(struct s3 *s3, const char *folder_uri, text_list *uploads, struct error *err)
{
    return list(s3, &uploads_in_parts, folder_uri, NULL, uploads, err);
}
