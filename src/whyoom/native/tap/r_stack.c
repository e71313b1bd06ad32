/* R's stack: the calls that the user's own code is making. It is only read, so this is safe within malloc. */
#include "internal.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdlib.h>

typedef void *SEXP;
enum { SYMBOL = 1, CALL = 6, INTEGERS = 13, REALS, STRINGS = 16, LIST = 19, BYTECODE = 21 };
enum { OF_A_FUNCTION = 4, OF_C_CODE = 8, OF_A_BUILTIN = 64 };
enum { MOST_WORDS = 48, MOST_CONTEXTS = 512 };

/* The start of RCNTXT in R 4.0 to 4.5, and room for the rest. */
struct context {
    struct context *next;
    int kind;
    sigjmp_buf jump;
    int protected, depth;
    SEXP arguments, function, caller_scope, call, scope, on_exit;
    void *clean_up, *clean_up_data, *transient;
    int suspended, collects, is_in_bytecode;
    SEXP bytecode;
    void ***position;
    void *rest[64];
};

static struct {
    void (*Rf_begincontext)(struct context *, int kind, SEXP call, SEXP scope, SEXP caller_scope, SEXP arguments, SEXP function);
    struct context **R_GlobalContext;
    SEXP (*CAR)(SEXP), (*CDR)(SEXP), (*TAG)(SEXP), (*PRINTNAME)(SEXP), (*Rf_topenv)(SEXP, SEXP);
    SEXP (*VECTOR_ELT)(SEXP, ptrdiff_t), (*STRING_ELT)(SEXP, ptrdiff_t), *R_NilValue, *R_GlobalEnv;
    int (*TYPEOF)(SEXP), (*LENGTH)(SEXP), (*ALTREP)(SEXP), (*Rf_inherits)(SEXP, const char *), *(*INTEGER)(SEXP);
    double *(*REAL)(SEXP);
    const char *(*R_CHAR)(SEXP);
} r;
static THREAD_LOCAL bool is_main;

/* A call's words, in the order of its text. They end at a block or a keyword, whose grammar is not worth following. */
struct spelling {
    uint64_t words[MOST_WORDS];
    int count, visits;
    bool has_ended;
};

static void add(struct spelling *spelling, uint64_t word)
{
    spelling->has_ended |= spelling->count == MOST_WORDS;
    if (!spelling->has_ended)
        spelling->words[spelling->count++] = word;
}

static const char *name_of(SEXP symbol) { return r.TYPEOF(symbol) == SYMBOL ? r.R_CHAR(r.PRINTNAME(symbol)) : ""; }

static void add_text(struct spelling *spelling, const char *text) { add(spelling, r_word(text, strlen(text))); }

static void spell(struct spelling *spelling, SEXP value);

static void spell_arguments(struct spelling *spelling, SEXP arguments)
{
    for (; arguments != *r.R_NilValue && !spelling->has_ended; arguments = r.CDR(arguments)) {
        spell(spelling, r.TAG(arguments));
        spell(spelling, r.CAR(arguments));
    }
}

/* An operator's method has the operator at the start of its name, as `+.tensor` has. */
static void spell_call(struct spelling *spelling, SEXP function, SEXP arguments)
{
    const char *name = name_of(function);
    bool has_two = arguments != *r.R_NilValue && r.CDR(arguments) != *r.R_NilValue;
    if (*name == '{' || !strcmp(name, "function") || !strcmp(name, "if") || !strcmp(name, "for") || !strcmp(name, "while")) {
        spelling->has_ended = true;
    } else if (*name && strchr("+-*/", *name)) {
        if (has_two)
            spell(spelling, r.CAR(arguments));
        add(spelling, r_word(name, 1));
        spell_arguments(spelling, has_two ? r.CDR(arguments) : arguments);
    } else if (*name && strchr("<>=!&|^~:$@[%?", *name)) {
        spell_arguments(spelling, arguments);
    } else {
        if (*name != '(')
            spell(spelling, function);
        spell_arguments(spelling, arguments);
        add_text(spelling, ")");
    }
}

static void spell(struct spelling *spelling, SEXP value)
{
    int type = r.TYPEOF(value);
    bool is_scalar = (type == INTEGERS || type == REALS || type == STRINGS) && !r.ALTREP(value) && r.LENGTH(value) == 1;
    spelling->has_ended |= ++spelling->visits > 8 * MOST_WORDS;
    if (spelling->has_ended)
        return;
    if (type == CALL)
        spell_call(spelling, r.CAR(value), r.CDR(value));
    else if (*name_of(value))
        add_text(spelling, name_of(value));
    else if (is_scalar && type == STRINGS)
        add_text(spelling, r.R_CHAR(r.STRING_ELT(value, 0)));
    else if (is_scalar)
        add(spelling, r_number(type == REALS ? *r.REAL(value) : *r.INTEGER(value)));
}

static void describe(const struct frame *frame, struct place *place)
{
    SEXP call = (SEXP)frame->code;
    struct spelling whole = {0}, piped = {0};
    place->file[0] = place->function[0] = 0;
    place->line = 0;
    spell(&whole, call);
    if (r_source_find(whole.words, whole.count, place) || r.CDR(call) == *r.R_NilValue || r.TYPEOF(r.CAR(call)) != SYMBOL)
        return;
    spell_call(&piped, r.CAR(call), r.CDR(r.CDR(call))); /* in the text, `|>` puts the first argument before the call */
    if (piped.count > 1 && piped.words[0] == whole.words[0])
        r_source_find(piped.words, piped.count, place);
}

/* Bytecode calls C without a context, but has a table of the expression at each instruction. */
static SEXP expression_in_bytecode(const struct context *now)
{
    if (!now->is_in_bytecode || !now->bytecode || !now->position || r.TYPEOF(now->bytecode) != BYTECODE)
        return *r.R_NilValue;
    SEXP constants = r.CDR(now->bytecode);
    ptrdiff_t instruction = *now->position - (void **)r.INTEGER(r.CAR(now->bytecode));
    for (int index = r.TYPEOF(constants) == LIST ? r.LENGTH(constants) : 0; index--;) {
        SEXP table = r.VECTOR_ELT(constants, index);
        if (r.TYPEOF(table) != INTEGERS || !r.Rf_inherits(table, "expressionsIndex"))
            continue;
        int found = instruction >= 0 && instruction < r.LENGTH(table) ? r.INTEGER(table)[instruction] : -1;
        return found >= 0 && found < r.LENGTH(constants) ? r.VECTOR_ELT(constants, found) : *r.R_NilValue;
    }
    return *r.R_NilValue;
}

/* R tells where its interpreter stands only to a new context, so one is begun and dropped at once. */
static void take_context(struct context *now, SEXP call)
{
    r.Rf_begincontext(now, OF_C_CODE, call, *r.R_GlobalEnv, *r.R_GlobalEnv, *r.R_NilValue, *r.R_NilValue);
    *r.R_GlobalContext = now->next;
}

static SEXP scope_around(const struct context *context)
{
    while (context && !(context->kind & OF_A_FUNCTION))
        context = context->next;
    return context ? context->scope : *r.R_GlobalEnv;
}

/* Adds it if the user's code made the call, and not a package's. */
static int add_frame(struct frame *frame, SEXP call, SEXP scope)
{
    struct spelling spelling = {0};
    if (r.TYPEOF(call) != CALL || r.Rf_topenv(*r.R_NilValue, scope) != *r.R_GlobalEnv)
        return 0;
    spell(&spelling, call);
    *frame = (struct frame){.code = call};
    for (int i = 0; i < spelling.count; i++)
        frame->fingerprint = mix(frame->fingerprint + spelling.words[i]);
    return 1;
}

static int stack(struct frame *innermost_first, int most)
{
    static struct context now;
    if (!is_main)
        return 0;
    take_context(&now, *r.R_NilValue);
    int depth = add_frame(innermost_first, expression_in_bytecode(&now), scope_around(now.next)), seen = 0;
    for (const struct context *context = now.next; context && depth < most && seen++ < MOST_CONTEXTS; context = context->next) {
        if (context->kind & OF_A_FUNCTION)
            depth += add_frame(innermost_first + depth, context->call, context->caller_scope);
        else if (context->kind == OF_A_BUILTIN)
            depth += add_frame(innermost_first + depth, context->call, scope_around(context));
    }
    return depth;
}

void r_stack_start(const char *version, const char *script)
{
    static const struct language language = {stack, describe, NULL};
    static struct context trial;
#define FIND(name) (r.name = symbols_in(RTLD_NEXT, #name))
    if (!*script || version[0] != '4' || atoi(version + 2) > 5 ||
        !(FIND(Rf_begincontext) && FIND(R_GlobalContext) && FIND(CAR) && FIND(CDR) && FIND(TAG) && FIND(PRINTNAME) &&
          FIND(Rf_topenv) && FIND(VECTOR_ELT) && FIND(STRING_ELT) && FIND(R_NilValue) && FIND(R_GlobalEnv) && FIND(TYPEOF) &&
          FIND(LENGTH) && FIND(ALTREP) && FIND(Rf_inherits) && FIND(INTEGER) && FIND(REAL) && FIND(R_CHAR)))
        return;
    take_context(&trial, &trial);
    if (trial.call != &trial || trial.scope != *r.R_GlobalEnv || trial.on_exit != *r.R_NilValue || trial.is_in_bytecode)
        return;
    r_source_read(script);
    is_main = true;
    tap.language = &language;
}
