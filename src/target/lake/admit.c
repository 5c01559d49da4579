#include "target/lake/admit.h"

#include <strings.h>

#define NAME_MAPPING_PROPERTY "schema.name-mapping.default"

bool check_not_moved(const struct target *lake, struct error *err)
{
    const char *location = iceberg_table_location(lake->record.iceberg);
    const char *root = storage_root(lake->storage);
    if (!text_starts_with(location, root) || !text_starts_with(location + strlen(root), "/" TARGET_OWN_SPACE "/"))
        return error_set(err, ERROR_FAILED,
                         "this lake was moved or copied: its tables still point to %s. Put it back there, or sync into "
                         "an empty folder",
                         location);
    return true;
}

bool admit_names(const struct schema *schema, struct error *err)
{
    (void)schema;
    (void)err;
    return true;
}

/* `*table` is NULL for OCCUPANT_NONE. */
static bool find_occupant(struct target *lake, const struct schema *wanted, struct iceberg_table **table,
                          enum occupant *occupant, struct error *err)
{
    if (!iceberg_table_load(lake->catalog, lake->storage, (struct table_name){wanted->space, wanted->name}, table, err))
        return err->kind == ERROR_NOT_FOUND &&
               error_set(err, ERROR_TABLE,
                         "%s. Restore the table's files, or drop it from the lake's catalog to have it copied again",
                         err->message);
    const char *owner = *table ? iceberg_table_property(*table, TASK_PROPERTY) : NULL;
    const char *policy = options_text(lake->config->options, "target.existing");
    if (owner && !text_equal(owner, lake->config->task))
        return error_set(err, ERROR_TABLE,
                         "the target's table of this name belongs to the task %s. Use another target, or exclude this "
                         "table",
                         owner);
    if (*table && !owner && text_equal(wanted->space, TARGET_OWN_SPACE))
        return error_set(err, ERROR_TABLE, "%s.%s is not this task's. Give the task another name with --name",
                         wanted->space, wanted->name);
    if (*table && !owner && text_equal(policy, "refuse"))
        return error_set(err, ERROR_TABLE,
                         "the target has a table of this name that Calve did not create. Drop or rename it there, "
                         "exclude this table, or set target.existing to adopt or replace");
    if (!*table || owner)
        *occupant = owner ? OCCUPANT_OWN : OCCUPANT_NONE;
    else
        *occupant = text_equal(policy, "adopt") ? OCCUPANT_ADOPTED : OCCUPANT_REPLACED;
    return true;
}

/* Whether Calve can find and delete its rows, and write new ones. */
static bool check_writable(struct iceberg_table *table, struct error *err)
{
    if (iceberg_table_property(table, NAME_MAPPING_PROPERTY))
        return error_set(err, ERROR_TABLE,
                         "it may have files without field ids, as it has the property " NAME_MAPPING_PROPERTY
                         ". Rewrite its files and remove that property");
    const struct partition_spec *spec = NULL;
    struct live_files live = {0};
    bool ok = iceberg_table_spec(table, &spec, err) && iceberg_table_live_files(table, &live, err);
    live_files_free(&live);
    partition_spec_release(spec);
    return ok;
}

static bool check_adoption(struct iceberg_table *table, const struct schema *wanted, const struct schema **existing,
                           struct error *err)
{
    const struct schema *columns;
    const struct opaque_column *opaque;
    size_t opaque_count;
    if (!iceberg_table_columns(table, &columns, &opaque, &opaque_count, err))
        return false;
    for (size_t i = 0; i < opaque_count; i++)
        if (schema_find_name(wanted, opaque[i].name) < wanted->field_count)
            return error_set(err, ERROR_TABLE,
                             "its column \"%s\" has a type that Calve cannot write. Rename or drop that column there",
                             opaque[i].name);
    if (!check_writable(table, err))
        return false;
    *existing = schema_retain(columns);
    return true;
}

bool lake_admit(struct target *lake, const struct schema *wanted, enum occupant *occupant,
                const struct schema **existing, struct error *err)
{
    *existing = NULL;
    if (strcasecmp(wanted->space, TARGET_OWN_SPACE) == 0)
        return error_set(err, ERROR_TABLE,
                         "the namespace " TARGET_OWN_SPACE
                         " is Calve's own. Exclude this table, or give it another with `into`");
    struct iceberg_table *table = NULL;
    bool ok = admit_names(wanted, err) && find_occupant(lake, wanted, &table, occupant, err) &&
              (*occupant != OCCUPANT_ADOPTED || check_adoption(table, wanted, existing, err) ||
               error_wrap(err, "the target's table of this name cannot be adopted"));
    iceberg_table_free(table);
    return ok;
}

bool admit_plan(struct target *lake, const struct table_plan *plan, struct iceberg_table **table, struct error *err)
{
    enum occupant occupant;
    if (!check_not_moved(lake, err) || !admit_names(plan->schema, err) ||
        !find_occupant(lake, plan->schema, table, &occupant, err))
        return false;
    if (occupant == OCCUPANT_NONE)
        *table = iceberg_table_draft(lake->storage, (struct table_name){plan->schema->space, plan->schema->name});
    return occupant != OCCUPANT_ADOPTED || plan->adopts ||
           error_set(err, ERROR_TABLE,
                     "someone else has created a table of this name in the target meanwhile. Drop or rename it there");
}
