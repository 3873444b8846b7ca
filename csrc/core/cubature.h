// Adaptive integration over the unit cube, in rounds. Each takes every region of a group of the
// batch's members, so one hard integral can fill a GPU as well as many easy ones do. All decisions
// are made here, from the tiles' tallies, and none depends on the back end or on other members.
//
// A member's two limits say where its first regions begin and end among the rule's.
#pragma once

#include "core/cancel_token.h"
#include "core/formula.h"

// The memory that a back end provides.
typedef struct {
    int64_t regions; // in each of two arenas, which take turns as the source and the target
    int64_t tiles;
    int64_t members;
} gn_cubature_room;

typedef struct {
    const gn_tile_order *orders;
    gn_tile_tally *tallies; // for the back end to write
    int64_t tiles;
    int64_t first_member; // of the group
    int64_t members;
    int64_t most_regions; // that are measured
    int number;           // within the group. The arena with its parity is the target
} gn_cubature_round;

typedef struct {
    const gn_integral_job *job;
    const gn_plan *plan; // or NULL for one integral, whose results go to `results`
    gn_bits *results;
    double limits[GN_LIMITS]; // of that one
    gn_cubature_room room;
    gn_cancel_token *token;
    gn_status (*run_round)(void *context, const gn_cubature_round *round);
    // If set, the one member's last round is shown to it before that converges. It may raise
    // errors.
    gn_status (*review)(void *context, const gn_cubature_round *round);
    void *context;
} gn_cubature;

// With arenas of at most so many bytes together.
gn_cubature_room gn_cubature_room_for(const gn_integral_job *job, int64_t members, int64_t bytes);
gn_status gn_run_cubature(const gn_cubature *how);

// One member's inputs, each in the low bytes of a word.
void gn_read_member(const gn_plan *plan, int64_t member, gn_bits *words);
