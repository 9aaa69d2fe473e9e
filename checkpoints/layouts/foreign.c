/* The quantisers whose models we can't read. Their tensors give them away, which matters because a
 * lone file has no config, and because some hold their codes in tensors that look like floats. */
#include "checkpoints/layouts/layout.h"

/* NULL for a tensor that any model might have. */
static const char *maker_of(const checkpoint *model, const tensor *t) {
    static const struct {
        const char *ending, *maker;
    } signs[] = {{"weight.absmax", "bitsandbytes"},
                 {".SCB", "bitsandbytes"},
                 {"_qdata", "torchao"},
                 {"weight._data", "quanto"},
                 {"weight._data._data", "quanto"}};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (ends_with(t->name, signs[i].ending)) return signs[i].maker;
    bool is_mlx = same_text(t->dtype->name, "U32") &&
                  checkpoint_find_joined(model, t->name, last_part(t->name) - t->name, "scales");
    return is_mlx ? "MLX" : NULL;
}

bool check_not_foreign(const checkpoint *model, problem *why) {
    for (const stored *s = model->by_name; s < model->by_name + model->tensor_count; s++) {
        const char *maker = maker_of(model, s->tensor);
        if (maker)
            return refuse(why,
                          "%s shows that %s quantised this model, and lanequant can't read "
                          "that layout: start from the float model",
                          s->tensor->name, maker);
    }
    return true;
}
