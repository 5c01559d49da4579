#include "target/mongodb/mongodb.h"

#include <inttypes.h>

#include "base/random.h"
#include "db/mongodb/shard_key.h"
#include "target/inplace/stage.h"
#include "target/inplace/writer.h"
#include "target/mongodb/books.h"
#include "target/mongodb/commit.h"
#include "target/mongodb/connections.h"
#include "target/mongodb/parcels.h"
#include "target/mongodb/stage.h"
#include "target/mongodb/table.h"
#include "target/mongodb/transaction.h"
#include "target/mongodb/view.h"

static const struct option options[] = {INPLACE_OPTIONS, {0}};

/* Only trying tells, as rights come by many ways. */
static bool check(struct target *target, struct report *report, struct error *err)
{
    struct arena arena = {0};
    struct place trial = {target->own_space,
                          arena_format(&arena, TARGET_WORK_PREFIX "check_%016" PRIx64, random_u64())};
    struct home found = {0};
    bool can = command_run(&target->side, trial.space, BCON_NEW("create", BCON_UTF8(trial.name)), err);
    bool can_look = can && home_inspect(&target->side, trial, &found, err);
    can = can && collection_drop(&target->side, trial, NULL, err) && can_look;
    if (can)
        report_add(report, FINDING_OK, "target", "MongoDB can be reached, and collections can be created", NULL);
    else if (err->kind == ERROR_FAILED)
        report_add(report, FINDING_FAILED, "target", err->message, arena_format(&arena, GRANTS_FIX, target->own_space));
    home_free(&found);
    arena_free(&arena);
    return can || err->kind == ERROR_FAILED;
}

const struct target_driver mongodb_target = {
    .name = "mongodb",
    .schemes = "mongodb|mongodb+srv",
    .options = options,
    .keeps_native_types = true,
    .documents = BSON_NATIVE,
    .checkpoint_bytes = CHECKPOINT_BYTES,
    .read_url = mongodb_read_url,
    .open = mongodb_open,
    .close = mongodb_close,
    .check = check,
    .admit = mongodb_admit,
    .tasks = mongodb_tasks,
    .list = inplace_list,
    .describe = mongodb_describe,
    .view_open = mongodb_view_open,
    .view_read = mongodb_view_read,
    .view_close = mongodb_view_close,
    .load = mongodb_load,
    .parcel_put = mongodb_parcel_put,
    .parcel_get = mongodb_parcel_get,
    .parcel_list = mongodb_parcel_list,
    .parcel_remove = mongodb_parcel_remove,
    .claim = mongodb_claim,
    .attach = mongodb_attach,
    .detach = mongodb_detach,
    .alter = mongodb_alter,
    .stage_open = mongodb_stage_open,
    .stage_write = mongodb_stage_write,
    .stage_refused = inplace_stage_refused,
    .stage_seal = mongodb_stage_seal,
    .stage_abandon = mongodb_stage_abandon,
    .stage_discard = mongodb_stage_discard,
    .sweep = mongodb_sweep,
    INPLACE_WRITER_CALLS,
    .commit = mongodb_commit,
};
