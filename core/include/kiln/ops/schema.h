// What the schemas of the built-in ops share. A schema lists an op's attributes; its comment gives the
// inputs, the outputs and the meaning. Axes are never negative, and no input is ever null.
//
// An epilogue is a pointwise program over an op's result. Its input 0 is that result, in the type of
// the op's first input; its input i is the i-th of the node's inputs after the op's own, broadcast to
// the result's shape, which it cannot widen. An empty epilogue leaves the result as it is.
#pragma once

#include <kiln/sdk/graph.h>

#define KILN_FIELD(member) visit(#member, member)

#define KILN_SCHEMA(name, ...)                                                                                         \
    static char const* op() { return name; }                                                                           \
    template <typename Visitor>                                                                                        \
    void fields(Visitor& visit) {                                                                                      \
        static_cast<void>(visit), __VA_ARGS__;                                                                         \
    }

#define KILN_EMPTY_SCHEMA(name) KILN_SCHEMA(name, void())
