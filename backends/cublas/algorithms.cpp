#include "backends/cublas/algorithms.h"

namespace kiln::cublas {
namespace {

constexpr size_t kMostSuggestions = 32;
/// An algorithm for sizes that differ by more is likely to be slow.
constexpr double kFarthest = 4.5;

int32_t settingOf(Algorithm const& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute) {
    int32_t value = 0;
    check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm.algo, attribute, &value, sizeof value, nullptr),
          "identify an algorithm");
    return value;
}

/// The family and the splits are for a reader. The bytes hold them too, and whatever else selects the kernel.
std::string nameOf(Algorithm const& algorithm) {
    return text("family ", settingOf(algorithm, CUBLASLT_ALGO_CONFIG_ID), " in ",
                settingOf(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), " splits ",
                Span<uint64_t>(algorithm.algo.data, std::size(algorithm.algo.data)));
}

std::string faultOf(Algorithm const& algorithm, Gemm const& gemm, bool depthVaries, Site site) {
    int64_t const splits = std::max(settingOf(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), 1);
    std::vector<Gemm> const specimens = specimensOf(gemm, depthVaries, splits);
    for (Gemm const& specimen : specimens) {
        LtProduct const product(specimen, site);
        auto const adopted = product.adopt(algorithm);
        if (!adopted && &specimen == specimens.data()) {
            return "it does not take the probe's sizes";
        }
        auto const launch = [&](vendor::Addresses const& addresses, cudaStream_t stream) {
            product.launch(*adopted, 1, addresses, stream);
        };
        std::string const fault = adopted ? vendor::faultOnGpu(specimen.sums(), adopted->workspaceSize, launch) : "";
        if (!fault.empty()) {
            return text("at depth ", specimen.sizes().depth, " ", fault);
        }
    }
    return "";
}

} // namespace

Algorithms::Algorithms(Task const& task, vendor::Variant const& variant, Ranges const& ranges)
    : mVerdicts(*task.environment, text("cuBLASLt ", cublasLtGetVersion()), task.device->traits().identity),
      mRank(variant.rank()), mScratchBytes(variant.scratchBytes()), mRanges(ranges) {}

bool Algorithms::prepare(Gemm const& optimum, Site site) {
    auto const survey = [&](Gemm const& gemm, size_t rank) {
        return Landmark{gemm.form(), gemm.sizes(), search(LtProduct(gemm, site), rank, site)};
    };
    mLandmarks.push_back(survey(optimum, mRank));
    for (Gemm const& gemm : landmarksOf(optimum, mRanges)) {
        mLandmarks.push_back(survey(gemm, 0));
    }
    return std::ranges::all_of(mLandmarks, [](Landmark const& landmark) { return landmark.algorithm.has_value(); });
}

std::optional<Algorithm> Algorithms::find(LtProduct const& product, Site site) const {
    auto const form = product.gemm().form();
    Sizes const sizes = product.gemm().sizes();
    std::vector<std::pair<double, Landmark const*>> nearby;
    for (Landmark const& landmark : mLandmarks) {
        if (double const distance = landmark.form == form ? distanceBetween(landmark.sizes, sizes) : kFarthest;
            distance < kFarthest) {
            nearby.emplace_back(distance, &landmark);
        }
    }
    std::ranges::sort(nearby);
    for (auto const& [distance, landmark] : nearby) {
        if (!landmark->algorithm && !product.gemm().epilogue.isEmpty()) {
            return {};
        }
        auto const adopted = landmark->algorithm ? product.adopt(*landmark->algorithm) : std::nullopt;
        if (adopted && adopted->workspaceSize <= mScratchBytes) {
            return adopted;
        }
    }
    return search(product, 0, site);
}

std::optional<Algorithm> Algorithms::search(LtProduct const& product, size_t rank, Site site) const {
    auto const isRight = [&](Algorithm const& algorithm) { return passes(algorithm, product.gemm(), site); };
    std::vector<Algorithm> found = product.suggestions(rank + 1, mScratchBytes);
    if (!found.empty() && isRight(found.back())) {
        return found.back();
    }
    // A fast kernel and a pass of ours beat a slow kernel that has the activation right.
    if (product.gemm().epilogue.activation) {
        return {};
    }
    for (size_t const scratchBytes : {mScratchBytes, size_t{0}}) {
        found = product.suggestions(kMostSuggestions, scratchBytes);
        if (auto const right = std::ranges::find_if(found, isRight); right != found.end()) {
            return *right;
        }
    }
    return {};
}

bool Algorithms::passes(Algorithm const& algorithm, Gemm const& gemm, Site site) const {
    // Whether a split sum loses terms depends on the depth. The other sizes only repeat the work of one tile.
    bool const depthVaries = mRanges.depth.min != mRanges.depth.max;
    std::string const depth = depthVaries ? "any depth" : text("depth ", gemm.sizes().depth);
    return mVerdicts.passes(text(nameOf(algorithm), ", ", gemm.description(), ", ", depth),
                            [&] { return faultOf(algorithm, gemm, depthVaries, site); });
}

} // namespace kiln::cublas
