// Moves a box of a host operand to or from a buffer, in the machine's byte order.
#pragma once

#include "core/plan.h"

// Sets the byte strides of a buffer that holds the box with no gaps, and returns its size. With
// `once`, a group that the operand is broadcast over gets stride zero and takes no room.
int64_t gn_packed_strides(const gn_operand *operand, const int64_t count[GN_GROUPS], bool once,
                          int64_t stride[GN_GROUPS]);

// Whether the operand's own memory already holds the box at these strides.
bool gn_lies_at(const gn_operand *operand, const gn_box *box, const int64_t stride[GN_GROUPS]);

// These skip the repeats of a group whose buffer stride is zero.
void gn_gather(const gn_operand *from, const gn_box *box, char *buffer,
               const int64_t stride[GN_GROUPS]);
// For a buffer that is not read again soon.
void gn_gather_past_cache(const gn_operand *from, const gn_box *box, char *buffer,
                          const int64_t stride[GN_GROUPS]);
void gn_scatter(const gn_operand *to, const gn_box *box, const char *buffer,
                const int64_t stride[GN_GROUPS]);
