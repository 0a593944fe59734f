#include "core/api/builder/calibration.h"

#include "core/calibration_cache/cache.h"

#include <algorithm>
#include <charconv>

namespace kiln::api {
namespace {

/// By CalibrationAlgoType.
constexpr char const* kAlgorithms[] = {"legacy", "entropy", "entropy2", "minmax"};

std::string exactText(double number) {
    char digits[32];
    return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

/// Its elements are integers for a dequantize layer, or for a model that declares them so.
bool isTakenAsIntegers(TensorImpl const& input) {
    for (ImportedGraph const& imported : input.network.importer.graphs()) {
        std::vector<TensorImpl*> const feeders = imported.currentInputs();
        for (size_t index = 0; index < feeders.size(); ++index) {
            if (feeders[index] == &input) {
                return !isFloat(imported.graph->inputs()[index]->type);
            }
        }
    }
    return std::ranges::count(input.network.layers, LayerType::kDEQUANTIZE, &LayerImpl::type) > 0;
}

} // namespace

std::map<TensorImpl const*, double> cachedBindingRanges(NetworkImpl const& network, IInt8Calibrator& calibrator) {
    std::vector<TensorImpl const*> wanted(network.outputs.begin(), network.outputs.end());
    wanted.insert(wanted.end(), network.inputs.begin(), network.inputs.end());
    std::erase_if(wanted, [](TensorImpl const* tensor) {
        return tensor->type != Type::kInt8 || tensor->coding != Coding::kPlain || tensor->range ||
               (tensor->producer == nullptr && isTakenAsIntegers(*tensor));
    });
    size_t size = 0;
    void const* const file = wanted.empty() ? nullptr : calibrator.readCalibrationCache(size);
    if (file == nullptr || size == 0) {
        return {};
    }
    auto const listed = core::parseCalibrationCache({static_cast<char const*>(file), size}).findings.ranges;
    std::map<TensorImpl const*, double> ranges;
    for (TensorImpl const* const tensor : wanted) {
        if (auto const found = listed.find(tensor->name); found != listed.end() && found->second > 0) {
            ranges[tensor] = found->second;
        }
    }
    return ranges;
}

CalibratorAdapter::CalibratorAdapter(IInt8Calibrator* calibrator, std::map<std::string, double> ranges,
                                     std::optional<ShapeRanges> shapes)
    : mCalibrator(calibrator), mRanges(std::move(ranges)), mShapes(std::move(shapes)) {
    for (auto const& [name, range] : mRanges) {
        mRangeViews.push_back({name.c_str(), range});
    }
    if (mShapes) {
        for (auto const& [name, shape] : *mShapes) {
            mShapeViews.push_back({name.c_str(), shape.opt, shape.opt, shape.opt});
        }
        mProfile.ranges = mShapeViews;
    }
}

Settings CalibratorAdapter::settings() const {
    IInt8LegacyCalibrator const* const legacy = mCalibrator != nullptr ? mCalibrator->asLegacy() : nullptr;
    if (legacy == nullptr) {
        return {};
    }
    return {{"calibration.options.quantile", exactText(legacy->getQuantile())},
            {"calibration.options.regression-cutoff", exactText(legacy->getRegressionCutoff())}};
}

char const* CalibratorAdapter::algorithm() noexcept {
    if (mCalibrator == nullptr) {
        return nullptr;
    }
    auto const number = static_cast<size_t>(mCalibrator->getAlgorithm());
    return number < std::size(kAlgorithms) ? kAlgorithms[number] : "what getAlgorithm gives";
}

Span<char> CalibratorAdapter::readCache(VErrorSink& /*error*/) noexcept {
    size_t size = 0;
    void const* const cache = mCalibrator != nullptr ? mCalibrator->readCalibrationCache(size) : nullptr;
    return {static_cast<char const*>(cache), cache != nullptr ? size : 0};
}

bool CalibratorAdapter::writeCache(Span<char> cache, VErrorSink& /*error*/) noexcept {
    mCalibrator->writeCalibrationCache(cache.data(), cache.size());
    return true;
}

int64_t CalibratorAdapter::readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept {
    return guard(error, [&]() -> int64_t {
        if (mCalibrator == nullptr || index != mNextBatch++) {
            fail("max-error reads the data many times, which an IInt8Calibrator cannot do; use the kiln command");
        }
        std::vector<void*> addresses(count);
        std::vector<char const*> names;
        for (size_t input = 0; input < count; ++input) {
            names.push_back(inputs[input].name);
        }
        if (!mCalibrator->getBatch(addresses.data(), names.data(), static_cast<int32_t>(count))) {
            return 0;
        }
        for (size_t input = 0; input < count; ++input) {
            inputs[input].data = addresses[input];
            inputs[input].isOnDevice = true;
        }
        return 1;
    });
}

} // namespace kiln::api
