/* Messages, and the checks of attributes. */
#include "dispatch/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "codecs/scalar.h"
#include "dispatch/fp_mode.h"

void lq_describe(lq_error *error, const char *format, ...) {
    if (!error) return;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
}

lq_status lq_check_pointer(const char *name, const void *pointer, lq_error *error) {
    return pointer ? LQ_OK : lq_fail(error, LQ_BAD_POINTER, "%s is NULL", name);
}

lq_status lq_read_struct(const char *name, const void *given, size_t oldest_size, void *defaults,
                         lq_error *error) {
    if (!given) return LQ_OK;
    const size_t size = *(const size_t *)given, newest_size = *(const size_t *)defaults;
    if (size < oldest_size || size > newest_size || size % sizeof size)
        return lq_fail(error, LQ_BAD_VALUE,
                       "struct_size of %s is %llu, not %llu; start from the DEFAULTS of this "
                       "version or an older one",
                       name, (unsigned long long)size, (unsigned long long)newest_size);
    memcpy(defaults, given, size);
    return LQ_OK;
}

lq_status lq_check_integer(const char *name, int64_t value, int64_t least, int64_t most,
                           lq_error *error) {
    if (value >= least && value <= most) return LQ_OK;
    if (most == INT64_MAX)
        return lq_fail(error, LQ_BAD_VALUE, "%s is %lld; it must be at least %lld", name,
                       (long long)value, (long long)least);
    return lq_fail(error, LQ_BAD_VALUE, "%s is %lld; it must be from %lld to %lld", name,
                   (long long)value, (long long)least, (long long)most);
}

lq_status lq_check_finite(const char *name, float value, lq_error *error) {
    if (is_finite(value)) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s is %s; it must be finite", name,
                   lq_format_float(value).text);
}

lq_status lq_check_zero_or_within(const char *name, float value, float least, float most,
                                  lq_error *error) {
    uint32_t bits = bits_of(value);
    if (is_zero(value) || (bits >= bits_of(least) && bits <= bits_of(most))) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s is %s; it must be %sfrom %g to %g", name,
                   lq_format_float(value).text, is_zero(least) ? "" : "0, or ", (double)least,
                   (double)most);
}

lq_status lq_check_round_mode(lq_round_mode mode, lq_type type, lq_rounding *rounding,
                              lq_error *error) {
    static const char names[][8] = {"default", "rint", "round", "hybrid"};
    LQ_TRY(lq_check_integer("round_mode", mode, LQ_ROUND_DEFAULT, LQ_ROUND_HYBRID, error));
    bool hif8 = type == LQ_HIF8;
    if (mode != LQ_ROUND_DEFAULT && hif8 == (mode == LQ_ROUND_RINT))
        return lq_fail(error, LQ_BAD_VALUE, "round_mode is %s, but dst_type %s takes %s",
                       names[mode], lq_type_name(type), hif8 ? "round or hybrid" : "rint");
    *rounding = mode == LQ_ROUND_HYBRID ? ROUND_HYBRID : ROUND_NEAREST;
    return LQ_OK;
}

lq_status lq_check_type(const char *subject, lq_type type, unsigned types, lq_error *error) {
    const char *name = lq_type_name(type);
    if (!name) return lq_fail(error, LQ_BAD_TYPE, "%s is %d, which is no type", subject, (int)type);
    if (types >> type & 1) return LQ_OK;

    char list[sizeof error->message] = ""; /* longer than all the names */
    size_t length = 0;
    for (lq_type t = LQ_F32; types >> t; t++) {
        if (!(types >> t & 1)) continue;
        const char *joint = types >> t == 1 ? " or " : ", ";
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", length ? joint : "",
                                   lq_type_name(t));
    }
    return lq_fail(error, LQ_BAD_TYPE, "%s is %s; it must be %s", subject, name, list);
}

lq_text lq_format_float(float value) {
    lq_text result;
    const fp_mode saved = enter_default_fp_mode();
    const volatile float inside = value;
    (void)snprintf(result.text, sizeof result.text, "%.9g", (double)inside);
    restore_fp_mode(&saved);
    return result;
}

lq_text lq_format_shape(int rank, const int64_t *shape) {
    lq_text result = {"[]"};
    size_t length = 0;
    for (int i = 0; i < rank && length < sizeof result.text; i++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%lld%s",
                                   i ? ", " : "[", (long long)shape[i], i == rank - 1 ? "]" : "");
    return result;
}
