// Turns runs of a tape's entries into the links of chains.
#include "cpu/backend.h"
#include "cpu/chain.h"

#include <assert.h>

enum {
    LONGEST_CHAIN = 256 // entries; checking one takes the square of its length
};

gn_link_op gn_link_op_named(const char *ufunc) {
    static const char *const names[] = {
        [GN_LINK_ADD] = "add",           [GN_LINK_SUBTRACT] = "subtract",
        [GN_LINK_MULTIPLY] = "multiply", [GN_LINK_DIVIDE] = "divide",
        [GN_LINK_NEGATE] = "negative",   [GN_LINK_ABSOLUTE] = "absolute",
        [GN_LINK_SQUARE] = "square",     [GN_LINK_ROOT] = "sqrt",
    };
    ufunc = strcmp(ufunc, "fabs") == 0 ? "absolute" : ufunc;
    for (size_t op = 0; op < sizeof names / sizeof *names; op++) {
        if (names[op] && strcmp(ufunc, names[op]) == 0) {
            return (gn_link_op)op;
        }
    }
    return GN_LINK_NONE;
}

static int result_of(const gn_tape_entry *entry) {
    assert(entry->arguments > 0 && entry->arguments <= GN_MAX_ENTRY_ARGUMENTS);
    return entry->arguments - 1;
}

static int result_place(const gn_tape_entry *entry) {
    return entry->place[result_of(entry)];
}

static int times_read(const gn_tape_entry *entry, int place) {
    int times = 0;
    for (int i = 0; i < entry->arguments - 1; i++) {
        times += entry->place[i] == place;
    }
    return times;
}

static uint64_t input_bit(const gn_formula *formula, int place) {
    return place >= 0 && place < formula->inputs ? (uint64_t)1 << place : 0;
}

static bool can_be_chained(const gn_tape_entry *entry) {
    return entry->link_op != GN_LINK_NONE && gn_is_float(entry->dtype[0]) &&
           entry->stride[result_of(entry)] && gn_simd_level != GN_SIMD_BASELINE;
}

static bool can_follow(const gn_tape_entry *first, const gn_tape_entry *entry) {
    bool can = can_be_chained(entry) && entry->dtype[0] == first->dtype[0] &&
               entry - first < LONGEST_CHAIN;
    // Each block reads a uniform value again, so its register must last to the end of the chain.
    for (const gn_tape_entry *earlier = first; can && earlier <= entry; earlier++) {
        for (int i = 0; i < earlier->arguments - 1; i++) {
            can = can && (earlier->stride[i] || earlier->place[i] != result_place(entry));
        }
    }
    return can;
}

// `next`, which may be NULL, takes one operand from a register. Other readers need it in memory.
static bool must_be_stored(const gn_formula *formula, const gn_tape_entry *entry,
                           const gn_tape_entry *next) {
    const int place = result_place(entry);
    if (place < formula->inputs + formula->outputs) {
        return true;
    }
    for (const gn_tape_entry *later = entry + 1; later < formula->entry + formula->entries;
         later++) {
        if (times_read(later, place) > (later == next)) {
            return true;
        }
        if (result_place(later) == place) {
            break;
        }
    }
    return false;
}

static gn_link link_to(const gn_formula *formula, gn_link_op op, const gn_tape_entry *entry,
                       int operand) {
    const int place = entry->place[operand];
    return (gn_link){op, place, !entry->stride[operand], input_bit(formula, place)};
}

static gn_link_op with_operands_swapped(gn_link_op op) {
    if (op == GN_LINK_SUBTRACT) {
        return GN_LINK_SUBTRACT_FROM;
    }
    return op == GN_LINK_DIVIDE ? GN_LINK_DIVIDE_INTO : op;
}

// Of its one or two.
static int last_operand(const gn_tape_entry *entry) {
    return result_of(entry) == 1 ? 0 : 1;
}

// Whether the next two entries only add a product to the result of `total`, or subtract it.
static bool is_followed_by_product(const gn_formula *formula, const gn_tape_entry *total,
                                   const gn_tape_entry *end) {
    if (end - total < 3) {
        return false;
    }
    const gn_tape_entry *product = total + 1;
    const gn_tape_entry *sum = total + 2;
    const int place = result_place(total);
    return (product->link_op == GN_LINK_MULTIPLY || product->link_op == GN_LINK_SQUARE) &&
           (sum->link_op == GN_LINK_ADD ||
            (sum->link_op == GN_LINK_SUBTRACT && sum->place[0] == place)) &&
           times_read(product, place) == 0 && times_read(sum, place) == 1 &&
           times_read(sum, result_place(product)) == 1 && result_place(product) != place &&
           !must_be_stored(formula, product, sum);
}

// These return the end of what they wrote.
static gn_link *write_product(const gn_formula *formula, const gn_tape_entry *product,
                              gn_link *link) {
    const bool adds = product[1].link_op == GN_LINK_ADD;
    *link++ = link_to(formula, adds ? GN_LINK_ADD_PRODUCT : GN_LINK_SUBTRACT_PRODUCT, product, 0);
    *link++ = link_to(formula, GN_LINK_NONE, product, last_operand(product));
    return link;
}

// `held` is the place whose value the accumulator has, or -1.
static gn_link *write_entry(const gn_formula *formula, const gn_tape_entry *entry, int held,
                            gn_link *link) {
    const int last = last_operand(entry);
    if (entry->place[0] != held && entry->place[last] == held) {
        *link++ = link_to(formula, with_operands_swapped(entry->link_op), entry, 0);
        return link;
    }
    if (entry->place[0] != held) {
        *link++ = link_to(formula, GN_LINK_LOAD, entry, 0);
    }
    *link++ = link_to(formula, entry->link_op, entry, last);
    return link;
}

static gn_link *write_links(const gn_formula *formula, const gn_tape_entry *first,
                            const gn_tape_entry *end, gn_link *link) {
    link = write_entry(formula, first, -1, link);
    for (const gn_tape_entry *entry = first; entry < end;) {
        const bool has_product = is_followed_by_product(formula, entry, end);
        const gn_tape_entry *next = entry + 1 + has_product;
        if (must_be_stored(formula, entry, next < end ? next : NULL)) {
            *link++ = link_to(formula, GN_LINK_STORE, entry, result_of(entry));
        }
        if (has_product) {
            link = write_product(formula, entry + 1, link);
        } else if (next < end) {
            link = write_entry(formula, next, result_place(entry), link);
        }
        entry = next;
    }
    return link;
}

static void note_how_inputs_are_read(gn_formula *formula) {
    uint64_t read_later = 0;
    uint64_t read_by_loops = 0;
    for (int number = formula->entries - 1; number >= 0; number--) {
        const gn_tape_entry *entry = &formula->entry[number];
        uint64_t read = 0;
        for (int i = 0; i < entry->arguments; i++) {
            read |= input_bit(formula, entry->place[i]);
        }
        const uint64_t by_loop = can_be_chained(entry) ? 0 : read;
        for (int i = 0; i < entry->arguments; i++) {
            const int64_t output = (int64_t)entry->place[i] - formula->inputs;
            const bool is_written = i == entry->arguments - 1 || !can_be_chained(entry);
            if (is_written && output >= 0 && output < formula->outputs) {
                formula->still_read[output] |= read_later | by_loop;
            }
        }
        read_later |= read;
        read_by_loops |= by_loop;
    }
    formula->chained_inputs = read_later & ~read_by_loops;
}

void gn_find_chains(gn_formula *formula, gn_link *links) {
    const gn_tape_entry *last = formula->entry + formula->entries;
    for (gn_tape_entry *first = formula->entry; first < last; first += gn_max(first->chained, 1)) {
        const gn_tape_entry *end = first;
        while (end < last && can_follow(first, end)) {
            end++;
        }
        formula->calls++;
        first->chained = (int)(end - first);
        first->link = links;
        links = end > first ? write_links(formula, first, end, links) : links;
        first->links = (int)(links - first->link);
    }
    note_how_inputs_are_read(formula);
}
