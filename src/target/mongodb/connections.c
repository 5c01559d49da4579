#include "target/mongodb/connections.h"

#include "target/mongodb/store.h"
#include "target/mongodb/transaction.h"

bool mongodb_read_url(const struct options *options, struct arena *arena, const char **space, struct error *err)
{
    struct mongo_settings settings = {0};
    bool ok = mongo_settings_read(options, "target", &settings, err);
    *space = ok && !text_equal(settings.database, "admin") ? arena_text(arena, settings.database) : NULL;
    mongo_settings_free(&settings);
    return ok;
}

static bool check_server(const struct mongo *mongo, struct error *err)
{
    if (mongo->version < MONGO_VERSION(5, 0, 0))
        return error_set(err, ERROR_FAILED, "a target needs MongoDB 5.0 or later. Upgrade the server");
    return mongo->topology != MONGO_STANDALONE ||
           error_set(
               err, ERROR_FAILED,
               "the target is a standalone MongoDB, which has no transactions. Make it a replica set of one member: "
               "start it with --replSet rs0, and run rs.initiate()");
}

bool mongodb_open(const struct target_config *config, struct target **opened, struct error *err)
{
    struct target *target = memory_alloc(sizeof *target);
    *target = (struct target){inplace_target(&mongodb_store, config), config, .shadows = {PTHREAD_MUTEX_INITIALIZER},
                              .pool_lock = PTHREAD_MUTEX_INITIALIZER};
    if (!mongodb_read_url(config->options, &target->arena, &target->own_space, err) ||
        !mongo_connect(&target->side, config->options, "target", NULL, err) || !check_server(&target->side, err)) {
        mongodb_close(target);
        return false;
    }
    target->own_space = target->own_space ? target->own_space : TARGET_OWN_SPACE;
    *opened = target;
    return true;
}

void mongodb_close(struct target *target)
{
    transaction_close(target);
    mongo_close(&target->side);
    connections_drop_idle(target);
    free(target->idle.items);
    shadows_free(&target->shadows);
    text_list_clear(&target->overlap.spaces);
    inplace_target_free(&target->base);
    arena_free(&target->arena);
    free(target);
}

static struct mongo *take_idle(struct target *target)
{
    pthread_mutex_lock(&target->pool_lock);
    struct mongo *mongo = target->idle.count ? target->idle.items[--target->idle.count] : NULL;
    pthread_mutex_unlock(&target->pool_lock);
    return mongo;
}

bool connection_borrow(struct target *target, struct mongo **mongo, struct error *err)
{
    if ((*mongo = take_idle(target)))
        return true;
    *mongo = memory_alloc(sizeof **mongo);
    return mongo_connect(*mongo, target->config->options, "target", NULL, err);
}

void connection_give_back(struct target *target, struct mongo *mongo)
{
    if (mongo && !mongo->session) {
        mongo_close(mongo);
        free(mongo);
    } else if (mongo) {
        pthread_mutex_lock(&target->pool_lock);
        ARRAY_PUSH(target->idle, mongo);
        pthread_mutex_unlock(&target->pool_lock);
    }
}

void connections_drop_idle(struct target *target)
{
    for (struct mongo *mongo; (mongo = take_idle(target)); free(mongo))
        mongo_close(mongo);
}

uint32_t task_token(const struct target *target)
{
    return occupant_task_token(target->config->task, target->own_space);
}

struct place final_place(const struct target *target, const char *space, const char *name, struct arena *arena)
{
    return occupant_place(target->own_space, space, name, arena);
}

struct place work_place(const struct target *target, const struct schema *schema, struct arena *arena)
{
    return (struct place){final_place(target, schema->space, schema->name, arena).space,
                          occupant_work_name(task_token(target), arena)};
}

bool blame_collection(const struct mongo *mongo, struct error *err)
{
    struct error cause = *err;
    return err->kind == ERROR_FAILED && mongo->code &&
           error_set(err, ERROR_TABLE, "%s. Fix that in the target, and run `calve resync` for the table",
                     cause.message);
}
