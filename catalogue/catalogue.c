#include "catalogue/catalogue.h"

#include <string.h>

#include "catalogue/describe.h"

static const op_description *const *const families[] = {
    op_blocks, op_scaled, op_flat, op_products, op_attention, op_ascend, NULL};

const op_description *op_at(int index) {
    for (int i = 0; families[i]; i++)
        for (const op_description *const *op = families[i]; *op; op++)
            if (index-- == 0) return *op;
    return NULL;
}

const op_description *op_named(const char *name) {
    for (int i = 0; families[i]; i++)
        for (const op_description *const *op = families[i]; *op; op++)
            if (strcmp((*op)->name, name) == 0) return *op;
    return NULL;
}
