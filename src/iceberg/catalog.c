#include "iceberg/catalog/driver.h"

void catalog_close(struct catalog *catalog)
{
    if (catalog)
        catalog->driver->close(catalog);
}

bool catalog_list(struct catalog *catalog, struct arena *arena, const struct table_name **names, size_t *count,
                  struct error *err)
{
    return catalog->driver->list(catalog, arena, names, count, err);
}
