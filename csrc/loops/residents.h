// The arrays of a variant's places, for a batch on a GPU. They stay in their stores, and the arrays
// that the batch leaves are traced values.
#pragma once

#include "loops/places.h"

#include "cuda/loop.h"

typedef struct {
    double on_host; // bytes that are only there, and those of them that will be written
    double written_on_host;
    double on_gpu;
    double written_on_gpu;
    double all;
    double written;
} gnlp_bytes;

typedef struct gnlp_residents {
    PyObject *values; // a tuple
    PyObject *written;
    int device;
    PyObject *arena; // a DeviceArray
    PyObject *roots; // a dict of the values that its blocks have become
    int span_count;
    gn_span *spans; // of those that are written
} gnlp_residents;

// In place of gnlp_find_places. It moves nothing.
int gnlp_find_residents(gnlp_places *places, gnlp_residents *residents);
// Whether two of them have one store, which is written.
bool gnlp_has_aliases(const gnlp_residents *residents);
// What is still to be computed counts as being on that side.
gnlp_bytes gnlp_weigh_residents(const gnlp_residents *residents, gntr_side pending);
// In place of gnlp_take_places.
int gnlp_take_residents(gnlp_places *places, gnlp_residents *residents, int device);
// The same with nothing moved, for one who will not run the variant.
int gnlp_hold_but_for_layouts(gnlp_places *places);
// After a batch that counts.
bool gnlp_note_writes(const gnlp_residents *residents);
void gnlp_release_residents(gnlp_places *places, gnlp_residents *residents);
