// Putting other Dims in the place of symbols, and simplifying anew.
#pragma once

#include "core/graph/dim_pool.h"

#include <algorithm>
#include <unordered_map>

namespace kiln::core {

struct SymbolBounds {
    DimRange range;
    int64_t optimum;
};

/// From the Dims of one graph to those of another.
class DimMap {
public:
    /// From any other pool.
    explicit DimMap(DimPool& target) : mTarget(target) {}
    DimMap(DimPool const& source, DimPool& target) : mTarget(target), mSharesPool(&source == &target) {}

    /// For a subgraph: it sees the images of this one, and keeps its own to itself.
    DimMap inner() const {
        DimMap nested(mTarget);
        nested.mSharesPool = mSharesPool;
        nested.mOuter = this;
        return nested;
    }

    /// Takes effect only when `dim` is a symbol that has no image yet.
    void bind(Dim dim, Dim image) {
        if (Atom const* const symbol = asSymbol(dim); symbol != nullptr && find(symbol) == nullptr) {
            mImages[symbol] = image;
        }
    }
    void bind(Span<Dim> dims, Span<Dim> images) {
        for (size_t index = 0; dims.size() == images.size() && index < dims.size(); ++index) {
            bind(dims[index], images[index]);
        }
    }
    void declare(Atom const& symbol, SymbolBounds bounds) {
        if (find(&symbol) == nullptr) {
            bool const isFixed = bounds.range.min == bounds.range.max;
            mImages[&symbol] =
                isFixed ? Dim(bounds.range.min) : mTarget.addSymbol(symbol.name, bounds.range, bounds.optimum);
        }
    }
    bool covers(Dim dim) const {
        return mSharesPool ||
               std::ranges::all_of(symbolsOf(dim), [this](Atom const* symbol) { return find(symbol) != nullptr; });
    }

    Dim operator()(Dim dim) {
        if (mSharesPool && !dim.isConstant()) {
            auto const isBound = [this](Atom const* symbol) { return find(symbol) != nullptr; };
            if (std::ranges::none_of(symbolsOf(dim), isBound)) {
                return dim;
            }
        }
        return foldDim(dim, *this);
    }
    Shape operator()(Span<Dim> dims) {
        Shape images;
        std::ranges::transform(dims, std::back_inserter(images), [this](Dim dim) { return (*this)(dim); });
        return images;
    }

    // The domain for foldDim().
    static Dim constant(int64_t value) { return value; }
    static Dim apply(DimOp op, Dim left, Dim right) { return applyToDims(op, left, right); }
    Dim atom(Atom const& atom) {
        if (Dim const* const known = find(&atom)) {
            return *known;
        }
        if (!atom.isSymbol) {
            Dim const left = (*this)(atom.left);
            return mImages[&atom] = applyToDims(atom.op, left, (*this)(atom.right));
        }
        if (mSharesPool) {
            return mTarget.dimOf(atom);
        }
        // The length of a subgraph's input, which each call binds.
        return mImages[&atom] = mTarget.addSymbol(atom.name, atom.range, atom.optimum);
    }

private:
    Dim const* find(Atom const* atom) const {
        auto const found = mImages.find(atom);
        return found != mImages.end() ? &found->second : mOuter != nullptr ? mOuter->find(atom) : nullptr;
    }

    DimPool& mTarget;
    bool mSharesPool = false;
    DimMap const* mOuter = nullptr;
    std::unordered_map<Atom const*, Dim> mImages;
};

} // namespace kiln::core
