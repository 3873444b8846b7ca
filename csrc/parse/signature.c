#include "parse/signature.h"

// libstdc++'s, from the Itanium C++ ABI.
char *demangle(const char *name, char *buffer, size_t *length,
               int *status) __asm__("__cxa_demangle");

char *gn_demangle(const char *name) {
    // Without the prefix it would take a kernel called "f" for the type float.
    return strncmp(name, "_Z", 2) == 0 ? demangle(name, NULL, NULL, NULL) : NULL;
}

static bool skip(gn_span *text, const char *prefix) {
    const size_t length = strlen(prefix);
    const bool found = gn_span_length(*text) >= length && memcmp(text->begin, prefix, length) == 0;
    text->begin += found ? length : 0;
    return found;
}

static void skip_spaces(gn_span *text) {
    while (text->begin < text->end && gn_is_space(*text->begin)) {
        text->begin++;
    }
}

static int depth_change(char c) {
    return (c == '(' || c == '<' || c == '[' || c == '{') -
           (c == ')' || c == '>' || c == ']' || c == '}');
}

bool gn_split_function(gn_span text, gn_span *name, gn_span *parameters) {
    if (text.begin == text.end || text.end[-1] != ')') {
        return false;
    }
    const char *open = text.end - 1;
    ptrdiff_t depth = 1;
    while (depth > 0 && open > text.begin) {
        open--;
        depth += (*open == ')') - (*open == '(');
    }
    *name = (gn_span){text.begin, open};
    *parameters = (gn_span){open + 1, text.end - 1};
    skip(name, "void ");
    return depth == 0;
}

// A name with its scopes and template arguments. It is empty if the text starts with another thing.
static gn_span next_word(gn_span *text) {
    skip_spaces(text);
    const char *begin = text->begin;
    ptrdiff_t depth = 0;
    while (text->begin < text->end) {
        if (skip(text, "::") || skip(text, "(anonymous namespace)")) {
            continue;
        }
        const char c = *text->begin;
        if (depth == 0 && !gn_is_name_character(c) && (c != '<' || text->begin == begin)) {
            break;
        }
        depth += depth_change(c);
        text->begin++;
    }
    text->begin = depth == 0 ? text->begin : begin;
    return (gn_span){begin, text->begin};
}

static bool is_among(gn_span word, const char *const *words) {
    while (*words && !gn_span_is(word, *words)) {
        words++;
    }
    return *words != NULL;
}

// The words of which C's integer types are made, in any order.
typedef struct {
    bool seen;
    bool is_signed;
    bool is_unsigned;
    char code; // of the signed type
} integer_words;

static bool note_integer_word(gn_span word, integer_words *words) {
    if (gn_span_is(word, "signed")) {
        words->is_signed = true;
    } else if (gn_span_is(word, "unsigned")) {
        words->is_unsigned = true;
    } else if (gn_span_is(word, "char")) {
        words->code = 'b';
    } else if (gn_span_is(word, "short")) {
        words->code = 'h';
    } else if (gn_span_is(word, "long")) {
        words->code = 'q';
    } else if (!gn_span_is(word, "int")) {
        return false;
    }
    words->seen = true;
    return true;
}

static char integer_code(const integer_words *words) {
    if (words->is_unsigned) {
        return (char)(words->code - 'a' + 'A');
    }
    return (char)(words->code == 'b' && !words->is_signed ? 'c' : words->code);
}

typedef struct {
    const char *name;
    char code;
    int lanes;
} known_type;

static const known_type known_types[] = {
    {"bool", '?', 1},
    {"float", 'f', 1},
    {"double", 'd', 1},
    {"half", 'e', 1},
    {"__half", 'e', 1},
    {"int8_t", 'b', 1},
    {"int16_t", 'h', 1},
    {"int32_t", 'i', 1},
    {"int64_t", 'q', 1},
    {"uint8_t", 'B', 1},
    {"uint16_t", 'H', 1},
    {"uint32_t", 'I', 1},
    {"uint64_t", 'Q', 1},
    {"size_t", 'Q', 1},
    {"ssize_t", 'q', 1},
    {"ptrdiff_t", 'q', 1},
    {"intptr_t", 'q', 1},
    {"uintptr_t", 'Q', 1},
    {"half2", 'e', 2},
    {"__half2", 'e', 2},
    {"cuComplex", 'f', 2},
    {"cuFloatComplex", 'f', 2},
    {"cuDoubleComplex", 'd', 2},
    {"complex<float>", 'f', 2},
    {"complex<double>", 'd', 2},
};

// CUDA's vector types are these and a digit.
static const known_type vector_types[] = {
    {"char", 'b', 0},     {"uchar", 'B', 0},     {"short", 'h', 0}, {"ushort", 'H', 0},
    {"int", 'i', 0},      {"uint", 'I', 0},      {"long", 'q', 0},  {"ulong", 'Q', 0},
    {"longlong", 'q', 0}, {"ulonglong", 'Q', 0}, {"float", 'f', 0}, {"double", 'd', 0},
};

static void look_up(gn_span word, gn_declaration *declaration) {
    declaration->kind = gn_span_is(word, "void") ? GN_TYPE_VOID : GN_TYPE_STRUCT;
    gn_span unscoped = word;
    if (skip(&unscoped, "std::") || skip(&unscoped, "cuda::std::") || skip(&unscoped, "thrust::")) {
        const char *colon = memrchr(unscoped.begin, ':', gn_span_length(unscoped));
        unscoped.begin = colon ? colon + 1 : unscoped.begin; // past an inline namespace
    }
    for (size_t i = 0; i < sizeof known_types / sizeof *known_types; i++) {
        if (gn_span_is(unscoped, known_types[i].name)) {
            declaration->code = known_types[i].code;
            declaration->lanes = known_types[i].lanes;
            declaration->kind = declaration->lanes == 1 ? GN_TYPE_NUMBER : GN_TYPE_STRUCT;
        }
    }
    const int digit = word.end[-1] - '0';
    for (size_t i = 0; i < sizeof vector_types / sizeof *vector_types; i++) {
        if (digit >= 1 && digit <= 4 &&
            gn_span_is((gn_span){word.begin, word.end - 1}, vector_types[i].name)) {
            declaration->code = vector_types[i].code;
            declaration->lanes = digit;
        }
    }
}

// Reads words up to the first that is no qualifier, and returns that one.
static gn_span skip_qualifiers(gn_span *text, bool *constant) {
    static const char *const idle[] = {"volatile", "restrict", "__restrict",        "__restrict__",
                                       "struct",   "enum",     "__grid_constant__", NULL};
    gn_span word = next_word(text);
    while (gn_span_is(word, "const") || is_among(word, idle)) {
        *constant = *constant || gn_span_is(word, "const");
        word = next_word(text);
    }
    return word;
}

// Reads the type that comes before any star, and the name if that follows at once.
static void read_base_type(gn_span *text, gn_declaration *declaration) {
    integer_words words = {.code = 'i'};
    gn_span word = skip_qualifiers(text, &declaration->constant);
    while (note_integer_word(word, &words)) {
        word = skip_qualifiers(text, &declaration->constant);
    }
    if (words.seen) {
        declaration->kind = GN_TYPE_NUMBER;
        declaration->code = integer_code(&words);
        declaration->lanes = 1;
    } else if (word.begin < word.end) {
        look_up(word, declaration);
        word = skip_qualifiers(text, &declaration->constant);
    }
    declaration->name = word;
}

// "long double", or two types with no comma between them, would otherwise pass as type and name.
static bool is_type_name(gn_span word) {
    static const char *const types[] = {"bool",  "char",   "short",    "int",      "long",
                                        "float", "double", "unsigned", "__int128", NULL};
    return is_among(word, types);
}

// A pointer to an array, "float (*) [4]" or "float x[][4]", counts as one to its elements.
static bool read_declarator(gn_span *text, gn_declaration *declaration) {
    bool pointer_is_constant = false;
    while (declaration->name.begin == declaration->name.end &&
           (skip(text, "*") || skip(text, "(*)"))) {
        if (declaration->pointer) {
            declaration->constant = pointer_is_constant;
            declaration->kind = declaration->kind ? GN_TYPE_NUMBER : GN_TYPE_UNKNOWN;
            declaration->code = 'P';
            declaration->lanes = 1;
        }
        declaration->pointer = true;
        pointer_is_constant = false;
        declaration->name = skip_qualifiers(text, &pointer_is_constant);
    }
    skip_spaces(text);
    if (text->begin < text->end && *text->begin == '[' && text->end[-1] == ']') {
        declaration->pointer = true;
        text->begin = text->end;
    }
    return text->begin == text->end && !is_type_name(declaration->name) &&
           (declaration->pointer || declaration->kind != GN_TYPE_VOID);
}

gn_declaration gn_next_declaration(gn_span *list) {
    gn_span text = {list->begin, list->begin};
    for (ptrdiff_t depth = 0; text.end < list->end && (depth || *text.end != ','); text.end++) {
        depth += depth_change(*text.end);
    }
    list->begin = text.end < list->end ? text.end + 1 : NULL;
    skip_spaces(&text);
    while (text.end > text.begin && gn_is_space(text.end[-1])) {
        text.end--;
    }
    const gn_declaration unknown = {.text = text, .name = {text.end, text.end}};
    gn_declaration declaration = unknown;
    read_base_type(&text, &declaration);
    return read_declarator(&text, &declaration) && declaration.kind ? declaration : unknown;
}
