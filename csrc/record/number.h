// A trace's numbers, which become parameters of its kernels.
#pragma once

#include "record/record.h"

typedef struct {
    gn_dtype dtype;
    bool is_weak; // a Python int or float, which takes the dtype of the array that it meets
    gn_bits bits;
} gntr_number;

// Reads a scalar, or an ndarray of no dimensions. False, with no exception, for anything else, and
// for an int past int64.
bool gntr_number_from(PyObject *object, gntr_number *number);
// False, with no exception, if it is a Python int that the dtype cannot hold.
bool gntr_number_convert(gntr_number *number, gn_dtype dtype);

// These return a node, or -1.
int64_t gntr_record_number(gntr_record *record, gntr_number number);
// A number that each replay takes anew from that position among what it is given.
int64_t gntr_record_parameter(gntr_record *record, gntr_number number, int64_t position);

// Adds a number that no node refers to.
bool gntr_append_number(gntr_record *record, gntr_number number);

// For a view that moves. The number is where its lowest byte lies, and `offset` becomes the rest.
int64_t gntr_record_offset(gntr_record *record, int64_t *offset, const gn_view *view);
// The number with that index in an earlier segment's table.
int64_t gntr_record_again(gntr_record *record, const gntr_table *numbers, int64_t index);

bool gntr_is_parameter(const gntr_record *record, int64_t index);
// A NumPy scalar if the node is a number, but for a parameter that `can_change`. Otherwise NULL,
// with no exception.
PyObject *gntr_constant_at(const gntr_record *record, int64_t node, bool can_change);

// The instruction of the user's code that is running. `known` is a code that was the user's before.
gntr_site gntr_users_site(int64_t known);

int gntr_number_count(const gntr_table *numbers);
// Parameters come from `given`, a tuple, unless that is NULL.
bool gntr_gather_numbers(const gntr_table *table, PyObject *given, gn_bits *numbers);

// Whether two nodes are sure to have the same elements. Equal numbers from two places count.
bool gntr_are_same(const gntr_record *record, int64_t a, int64_t b);
// Bytes with the words of a table that has only the numbers whose places the tuple gives.
PyObject *gntr_pick_numbers(const gntr_table *numbers, PyObject *places);
