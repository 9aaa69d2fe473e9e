/* A model that says nothing about its quantisation. Only what can't be anything else is decoded. */
#include "checkpoints/layouts/compressed_tensors.h"

static bool declare_nothing(declaration *d, problem *why) {
    d->is_silent = true;
    /* ChatGLM packs int4 into I8 with a scale for each row, which looks just like int8. */
    if (json_integer_value(json_object_get(d->model_config, "quantization_bit")))
        return refuse_setting(d->model_config, "quantization_bit", why);
    /* So integers are decoded only when the user vouches for them with a block size. */
    if (d->given && !add_format(d, (format){.codes = LQ_INT8}, why)) return false;
    return add_format(d, PER_TENSOR, why) && add_format(d, PER_ROW, why) &&
           add_format(d, MXFP8, why) && add_format(d, MXFP4, why);
}

static bool recognise_undeclared(candidate *c) {
    const tensor *codes = c->codes->tensor;
    bool fp8 = codes->type == LQ_E4M3 || codes->type == LQ_E5M2;
    if (fp8 && !c->has_scales) return recognise_cast(c);
    /* A missing scale is the plainer fault, so take_scale reports that first. */
    if (codes->type == LQ_INT8 && !c->declared->given)
        return take_scale(c) &&
               refuse(c->why,
                      UNKNOWN_SCHEME "nothing declares what its I8 holds; if it is int8 with a "
                                     "scale for each row, pass --input-block-size 1x0",
                      codes->name);
    if (!recognise_compressed(c)) return false;
    return codes->type != LQ_INT8 || c->e->code_type == LQ_INT8 || refuse_codes(c);
}

const layout undeclared_layout = {"undeclared", .declare = declare_nothing,
                                  .recognise = recognise_undeclared};
