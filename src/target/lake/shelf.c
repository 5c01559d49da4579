#include "target/lake/shelf.h"

#include <limits.h>

#include "base/clock.h"
#include "base/parallel.h"
#include "target/lake/state.h"

#define SHELF_LIFE_MS 30000
#define MISSES_BEFORE_STOCKING 8

struct slot {
    struct table_name name; /* only while it is being loaded */
    struct iceberg_table *table;
    bool failed;
};

void shelf_clear(struct shelf *shelf)
{
    while (shelf->stock.count) {
        struct slot *slot = shelf->stock.items[--shelf->stock.count];
        iceberg_table_free(slot->table);
        free(slot);
    }
    map_free(&shelf->slots);
    map_free(&shelf->spaces);
    shelf->until_ms = clock_steady_ms() + SHELF_LIFE_MS;
    shelf->misses = 0;
}

void shelf_free(struct shelf *shelf)
{
    shelf_clear(shelf);
    free(shelf->stock.items);
    map_free(&shelf->in_use);
    iceberg_table_free(shelf->lent);
}

void shelf_bypass(struct shelf *shelf, struct table_name name)
{
    map_put_pair(&shelf->in_use, name.space, name.name, shelf);
}

void shelf_vacate(struct shelf *shelf, struct table_name name)
{
    map_put_pair(&shelf->in_use, name.space, name.name, NULL);
    map_put_pair(&shelf->slots, name.space, name.name, NULL);
}

struct stocking {
    struct target *lake;
    struct slot **slots;
};

/* A failure shows again if the table is wanted. */
static bool fill_slot(void *self, size_t index, struct error *err)
{
    const struct stocking *stocking = self;
    struct slot *slot = stocking->slots[index];
    slot->failed = !iceberg_table_load(stocking->lake->catalog, stocking->lake->storage, slot->name, &slot->table, err);
    return true;
}

static void stock(struct target *lake, const char *space)
{
    struct shelf *shelf = &lake->shelf;
    struct arena arena = {0};
    const struct table_name *names;
    size_t count;
    struct error ignored; /* a role may be allowed its tables, and no listing */
    if (catalog_list_space(lake->catalog, space, &arena, &names, &count, &ignored)) {
        size_t first = shelf->stock.count;
        for (size_t i = 0; i < count; i++) {
            if (map_get_pair(&shelf->in_use, space, names[i].name))
                continue;
            struct slot *slot = memory_alloc(sizeof *slot);
            *slot = (struct slot){names[i]};
            ARRAY_PUSH(shelf->stock, slot);
            map_put_pair(&shelf->slots, space, names[i].name, slot);
        }
        if (shelf->stock.count > first)
            parallel_for(lake->concurrency, shelf->stock.count - first, fill_slot,
                         &(struct stocking){lake, shelf->stock.items + first}, &ignored);
        map_put(&shelf->spaces, bytes_of_text(space), shelf);
        shelf->until_ms = clock_steady_ms() + SHELF_LIFE_MS;
    } else {
        shelf->misses = INT_MIN;
    }
    arena_free(&arena);
}

/* Whether the shelf can answer for the name. `*slot` is then NULL if there is no such table. */
static bool knows(struct target *lake, struct table_name name, struct slot **slot)
{
    struct shelf *shelf = &lake->shelf;
    if (!lake->is_remote || map_get_pair(&shelf->in_use, name.space, name.name))
        return false;
    if (clock_steady_ms() > shelf->until_ms)
        shelf_clear(shelf);
    if (!map_get(&shelf->spaces, bytes_of_text(name.space)) && ++shelf->misses > MISSES_BEFORE_STOCKING)
        stock(lake, name.space);
    *slot = map_get_pair(&shelf->slots, name.space, name.name);
    return *slot ? !(*slot)->failed : map_get(&shelf->spaces, bytes_of_text(name.space)) != NULL;
}

bool shelf_peek(struct target *lake, struct table_name name, struct iceberg_table **table, struct error *err)
{
    struct slot *slot;
    if (knows(lake, name, &slot)) {
        *table = slot ? slot->table : NULL;
        return true;
    }
    iceberg_table_free(lake->shelf.lent);
    bool ok = iceberg_table_load(lake->catalog, lake->storage, name, table, err);
    lake->shelf.lent = *table;
    return ok;
}

bool shelf_take(struct target *lake, struct table_name name, struct iceberg_table **table, struct error *err)
{
    struct slot *slot;
    bool known = knows(lake, name, &slot);
    shelf_bypass(&lake->shelf, name);
    if (!known)
        return iceberg_table_load(lake->catalog, lake->storage, name, table, err);
    *table = slot ? slot->table : NULL;
    if (slot)
        slot->table = NULL;
    return true;
}
