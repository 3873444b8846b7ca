// How far an infinite axis needs to be surveyed. Beyond the last place where one term of a formula
// overtakes another, it has nothing new in store.
#pragma once

#include "cpu/bounds.h"

enum {
    GN_NEAREST_REACH = 16
};

// Towards that side's infinity, with the other coordinates near zero. `leader` is room for a byte
// for each step.
double gn_reach_along(gn_bounds *bounds, uint8_t *leader, int axis, double side);
