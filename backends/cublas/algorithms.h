// The algorithms of one step. The library is searched when the step is loaded, at its optimum and at landmarks over
// its ranges. Another shape then takes the algorithm of the nearest landmark. Each has passed a probe.
#pragma once

#include "backends/cublas/product.h"
#include "backends/vendor/verdicts.h"

namespace kiln::cublas {

class Algorithms {
public:
    Algorithms(Task const& task, vendor::Variant const& variant, Ranges const& ranges);

    /// False when it finds no algorithm at some size.
    bool prepare(Gemm const& optimum, Site site);
    /// Empty when the library has none, or none that computes the epilogue rightly.
    std::optional<Algorithm> find(LtProduct const& product, Site site) const;

private:
    struct Landmark {
        std::array<int64_t, 8> form;
        Sizes sizes;
        std::optional<Algorithm> algorithm;
    };

    std::optional<Algorithm> search(LtProduct const& product, size_t rank, Site site) const;
    bool passes(Algorithm const& algorithm, Gemm const& gemm, Site site) const;

    vendor::Verdicts mVerdicts;
    size_t mRank;
    size_t mScratchBytes;
    Ranges mRanges;
    /// The first is the optimum, with the variant's own rank.
    std::vector<Landmark> mLandmarks;
};

} // namespace kiln::cublas
