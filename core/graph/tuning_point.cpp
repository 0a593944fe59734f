#include "core/graph/tuning_point.h"

#include "core/graph/dim_pool.h"

#include <utility>

namespace kiln::core {
namespace {

AtPoint*& innermost() {
    thread_local AtPoint* scope = nullptr;
    return scope;
}

} // namespace

AtPoint::AtPoint(TuningPoint const* point)
    : mPoint(point), mOuter(std::exchange(innermost(), point != nullptr ? this : nullptr)) {}

AtPoint::~AtPoint() { innermost() = mOuter; }

AtPoint* AtPoint::current() { return innermost(); }

int64_t AtPoint::atom(Atom const& atom) {
    if (atom.isSymbol) {
        auto const given = mPoint->find(&atom);
        return given != mPoint->end() ? given->second : atom.optimum;
    }
    if (auto const known = mComputed.find(&atom); known != mComputed.end()) {
        return known->second;
    }
    int64_t const value = applyToConstants(atom.op, foldDim(atom.left, *this), foldDim(atom.right, *this));
    return mComputed[&atom] = value;
}

} // namespace kiln::core
