#include "target/mongodb/rescue.h"

#include <xxhash.h>

static const struct {
    const char *field, *deed, *moment;
} kinds[] = {
    [RESCUED_DOCUMENT] = {"document", "wrote to documents of",
                          "that had to be taken back with an unfinished checkpoint"},
    [RESCUED_CHANGE] = {"change", "wrote to", "just before a new collection replaced it"},
    [RESCUED_DOUBT] = {"doubt", "may have written to", "just before a new collection replaced it"},
};

bool rescue_keep(struct target *target, struct place place, enum rescued kind, struct bytes content, struct error *err)
{
    char *whole = text_format("%s.%s", place.space, place.name);
    bson_t *document = BCON_NEW("_id", "{", "task", BCON_UTF8(target->config->task), "collection", BCON_UTF8(whole),
                                "digest", BCON_INT64((int64_t)XXH3_64bits(content.data, content.size)), "}");
    mongo_append(document, kinds[kind].field, BSON_TYPE_DOCUMENT, content);
    struct request request = request_create(REQUEST_INSERT, book_place(target, RESCUED_BOOK));
    request_insert(&request, mongo_bytes(document));
    bool ok = request_run_whole(&target->side, &request, err) || target->side.code == MONGO_DUPLICATE_KEY ||
              error_wrap(err, "saving what another program wrote to %s", whole);
    request_free(&request);
    bson_destroy(document);
    free(whole);
    return ok;
}

bool rescue_demand_none(struct target *target, struct error *err)
{
    if (!mongo_run(&target->side, target->own_space,
                   BCON_NEW("find", RESCUED_BOOK, "filter", "{", "_id.task", BCON_UTF8(target->config->task), "}",
                            "limit", BCON_INT32(1), "singleBatch", BCON_BOOL(true)),
                   err))
        return false;
    struct bytes found = element_document(mongo_answer(&target->side, "cursor.firstBatch.0"));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (element_at(found, kinds[i].field).type)
            return error_set(err, ERROR_FAILED,
                             "another program %s %s %s. See %s." RESCUED_BOOK
                             ". Rename that collection, start the task again, and repeat those writes once it has "
                             "caught up",
                             kinds[i].deed, element_text(element_at(found, "_id.collection")), kinds[i].moment,
                             target->own_space);
    return true;
}
