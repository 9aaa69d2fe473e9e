/* Hands a call to the library. */
#ifndef TESTS_INVOKE_H
#define TESTS_INVOKE_H

#include "support/call.h"

/* The sizes of the call's two buffers: 0 if it needs none, or if the library refuses it. */
size_t workspace_size(const call *c, const lq_context *context);
size_t packed_size(const call *c, const lq_context *context);

/* Fills `packed` with FlatQuant's factors or linear's weights. */
lq_status pack(const call *c, const lq_context *context, lq_error *error);

/* Packs first, if the call has that step. */
lq_status invoke(const call *c, const lq_context *context, lq_error *error);

/* `invoke`, with a workspace and a packed buffer that last only for the call. */
lq_status invoke_with_buffers(const call *c, const lq_context *context, lq_error *error);

#endif
