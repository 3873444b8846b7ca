// The reduction and the scans of a group of lanes.
#pragma once

#include "emulation/user/cooperative_groups.h"

namespace cooperative_groups {

template <class T>
struct plus {
    T operator()(T a, T b) const {
        return a + b;
    }
};

template <class T>
struct less {
    T operator()(T a, T b) const {
        return b < a ? b : a;
    }
};

template <class T>
struct greater {
    T operator()(T a, T b) const {
        return a < b ? b : a;
    }
};

template <class T, class Join = plus<T>>
T inclusive_scan(const coalesced_group &group, T value, const Join &join = {},
                 gn_site site = gn_emulation::here()) {
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        const T earlier = group.shfl_up(value, distance, site);
        value = group.thread_rank() >= distance ? join(earlier, value) : value;
    }
    return value;
}

template <class T, class Join = plus<T>>
T exclusive_scan(const coalesced_group &group, T value, const Join &join = {},
                 gn_site site = gn_emulation::here()) {
    const T earlier = group.shfl_up(inclusive_scan(group, value, join, site), 1, site);
    return group.thread_rank() > 0 ? earlier : T{};
}

template <class T, class Join>
T reduce(const coalesced_group &group, T value, const Join &join,
         gn_site site = gn_emulation::here()) {
    return group.shfl(inclusive_scan(group, value, join, site), group.size() - 1, site);
}

} // namespace cooperative_groups
