// Makes the compiler describe a user's kernel. It goes before their source, and the answers are the
// mangled names of gn_probe<decltype(kernel)> and gn_probe<gn_facts<decltype(kernel)>::gn_list>.
// Every name has the prefix, since -D options may turn any other word into a macro.

template <class gn_question>
__global__ void gn_probe() {
}

using gn_word = unsigned long long;

template <gn_word... gn_numbers>
struct gn_answer {};

template <class gn_function>
struct gn_facts {
    using gn_list = gn_answer<>;
};

#if __cplusplus >= 201703L

// A field's code is its place in FIELD_CODES of gpunum/_module/parameters.py; 0 is "unknown".
enum {
    gn_code_bits = 4,
    gn_codes_in_word = 16,
    gn_most_fields = 2 * gn_codes_in_word
};

template <class gn_a, class gn_b>
constexpr bool gn_same = false;
template <class gn_a>
constexpr bool gn_same<gn_a, gn_a> = true;

template <class gn_t>
constexpr bool gn_is_pointer = false;
template <class gn_t>
constexpr bool gn_is_pointer<gn_t *> = true;

template <class gn_t>
constexpr bool gn_is_number = !__is_class(gn_t) && !__is_union(gn_t);

template <class gn_t, class... gn_known>
__device__ constexpr gn_word gn_place_among() {
    gn_word gn_place = 0;
    return ((++gn_place, gn_same<gn_t, gn_known>) || ...) ? gn_place : 0;
}

template <class gn_t>
__device__ constexpr gn_word gn_code() {
    if constexpr (__is_enum(gn_t)) {
        return gn_code<__underlying_type(gn_t)>();
    } else if constexpr (gn_is_pointer<gn_t> && !gn_same<gn_t, void *>) {
        return gn_code<void *>();
    } else {
        return gn_place_among<gn_t, bool, char, signed char, unsigned char, short, unsigned short,
                              int, unsigned, long, unsigned long, long long, unsigned long long,
                              float, double, void *>();
    }
}

// It converts only to numbers, so in a list of initialisers each one lands on the next number of a
// struct, however deep in arrays and other structs that lies, and notes its type.
struct gn_field {
    gn_word *gn_noted;

    template <class gn_t, class = char[gn_is_number<gn_t> ? 1 : -1]>
    // NOLINTNEXTLINE(misc-explicit-constructor): converting to any field is its purpose
    __device__ constexpr operator gn_t() const {
        *gn_noted = gn_code<gn_t>();
        return gn_t{};
    }
};

struct gn_anything {
    template <class gn_t>
    // NOLINTNEXTLINE(misc-explicit-constructor): likewise
    __device__ operator gn_t() const;
};

template <class gn_void, class gn_t, class... gn_initialisers>
constexpr bool gn_takes = false;
template <class gn_t, class... gn_initialisers>
constexpr bool gn_takes<decltype(void(gn_t{gn_initialisers{}...})), gn_t, gn_initialisers...> =
    true;

template <int gn_index>
using gn_field_at = gn_field;

// Sixteen of a struct's codes, or 0 if they cannot all be had. It calls itself with one more index
// for as long as the struct takes another number.
template <class gn_t, int... gn_index>
__device__ constexpr gn_word gn_struct_codes(int gn_half) {
    constexpr int gn_count = sizeof...(gn_index);
    if constexpr (gn_count < gn_most_fields &&
                  gn_takes<void, gn_t, gn_field_at<gn_index>..., gn_field>) {
        return gn_struct_codes<gn_t, gn_index..., gn_count>(gn_half);
    } else if constexpr (gn_count == 0 ||
                         gn_takes<void, gn_t, gn_field_at<gn_index>..., gn_anything>) {
        return 0;
    } else {
        gn_word gn_noted[gn_most_fields] = {};
        (void)gn_t{gn_field{&gn_noted[gn_index]}...};
        gn_word gn_codes = 0;
        for (int gn_i = gn_codes_in_word - 1; gn_i >= 0; gn_i--) {
            gn_codes = gn_codes << gn_code_bits | gn_noted[gn_half * gn_codes_in_word + gn_i];
        }
        return ((gn_noted[gn_index] != 0) && ...) ? gn_codes : 0;
    }
}

template <class gn_t>
__device__ constexpr gn_word gn_codes(int gn_half) {
    if constexpr (gn_is_number<gn_t>) {
        return gn_half == 0 ? gn_code<gn_t>() : 0;
    } else if constexpr (__is_aggregate(gn_t)) {
        return gn_struct_codes<gn_t>(gn_half);
    } else {
        return 0;
    }
}

// A struct that cannot be built at compile time gets the first of these.
template <class gn_t, int gn_half, class = gn_answer<0>>
constexpr gn_word gn_codes_if_constant = 0;
template <class gn_t, int gn_half>
constexpr gn_word gn_codes_if_constant<gn_t, gn_half, gn_answer<0 * gn_codes<gn_t>(0)>> =
    gn_codes<gn_t>(gn_half);

// The first is for void, functions, and structs that are only declared.
template <class gn_t, class = gn_answer<0>>
struct gn_layout {
    static constexpr gn_word gn_fact[5] = {};
};
template <class gn_t>
struct gn_layout<gn_t, gn_answer<0 * sizeof(gn_t)>> {
    static constexpr gn_word gn_fact[5] = {sizeof(gn_t), alignof(gn_t), gn_is_number<gn_t>,
                                           gn_codes_if_constant<gn_t, 0>,
                                           gn_codes_if_constant<gn_t, 1>};
};

// These two strip a parameter down to the type of its value, or of its array's elements.
template <class gn_t>
struct gn_element : gn_layout<gn_t> {};
template <class gn_t, decltype(sizeof 0) gn_length>
struct gn_element<gn_t[gn_length]> : gn_element<gn_t> {};

template <class gn_t>
struct gn_parameter : gn_element<gn_t> {};
template <class gn_t>
struct gn_parameter<gn_t *> : gn_element<gn_t> {};
template <class gn_t>
struct gn_parameter<const gn_t *> : gn_element<gn_t> {};
template <class gn_t>
struct gn_parameter<volatile gn_t *> : gn_element<gn_t> {};
template <class gn_t>
struct gn_parameter<const volatile gn_t *> : gn_element<gn_t> {};

template <class... gn_t>
struct gn_facts<void(gn_t...)> {
    using gn_list = gn_answer<gn_parameter<gn_t>::gn_fact[0]..., gn_parameter<gn_t>::gn_fact[1]...,
                              gn_parameter<gn_t>::gn_fact[2]..., gn_parameter<gn_t>::gn_fact[3]...,
                              gn_parameter<gn_t>::gn_fact[4]...>;
};

#endif
