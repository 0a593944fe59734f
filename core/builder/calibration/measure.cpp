#include "core/builder/calibration/measure.h"

#include "core/builder/calibration/compact_histogram.h"
#include "core/graph/copy.h"
#include "core/graph/parallel.h"

namespace kiln::core {
namespace {

/// For a tensor that was zero throughout.
constexpr double kRangeOfZeros = 1;

struct Watched {
    ValueInfo const* value;
    size_t state;
};

float peakIn(std::vector<int64_t> const& histogram) { return bitCast<float>(static_cast<uint32_t>(histogram.back())); }

/// Without the zeros, which are in the first bin. It is NaN where there is nothing else.
double rootMeanSquareOf(std::vector<int64_t> const& histogram) {
    double squares = 0;
    double count = 0;
    for (uint32_t bin = 1; bin < kHistogramBins; ++bin) {
        if (auto const weight = static_cast<double>(histogram[bin]); weight > 0) {
            squares += weight * std::pow(bitCast<float>(bin << kHistogramShift), 2);
            count += weight;
        }
    }
    return std::sqrt(squares / count);
}

/// From the state of kChannelSumsOp.
std::vector<float> meansOf(std::vector<float> sums) {
    float const count = sums.back();
    sums.pop_back();
    std::ranges::for_each(sums, [&](float& sum) { sum /= count; });
    return sums;
}

class Measurement {
public:
    Measurement(Bench const& bench, GraphImpl const& graph, Questions const& questions)
        : mBench(bench), mQuestions(questions), mProbe(bench, copyGraph(graph)) {
        std::set<std::string> outputs;
        for (GraphOutput const& output : graph.outputs()) {
            outputs.insert(output.value->name);
        }
        for (ValueInfo const* value : mProbe.values()) {
            if (isFloat(value->type) && (value->isInput || outputs.contains(value->name) || isAsked(*value))) {
                mHistograms.push_back(
                    {value, mProbe.watch(kCompactHistogramOp, {value, mProbe.weight()}, Type::kInt64, kCompactLength)});
            }
            watchChannels(*value);
        }
    }

    /// False when there is no batch.
    bool gather() {
        if (mHistograms.empty()) {
            return false;
        }
        mProbe.build("fp32");
        size_t done = 0;
        while (mProbe.run(done) > 0) {
            ++done;
            refuseNan(done);
            environment().progress("calibrating", done, std::max(mBench.request.calibration->batchCount(), done));
        }
        return done > 0;
    }

    Findings conclude(VCalibrationAlgorithm const& algorithm) {
        Findings findings;
        std::mutex mutex;
        parallelFor(mHistograms.size(), [&](size_t index) {
            std::unique_lock lock(mutex);
            std::vector<int64_t> const histogram = fullHistogram(mProbe.read<int64_t>(mHistograms[index].state));
            lock.unlock();
            double const range = rangeOf(*mHistograms[index].value, histogram, algorithm);
            double const usual = rootMeanSquareOf(histogram);
            lock.lock();
            if (isAsked(*mHistograms[index].value) && usual > 0) {
                findings.rootMeanSquares[mHistograms[index].value->name] = usual;
            }
            findings.ranges[mHistograms[index].value->name] = range;
        });
        for (auto const& [key, state] : mPeaks) {
            findings.channelPeaks[key] = mProbe.read<float>(state);
        }
        for (auto const& [key, state] : mSums) {
            findings.channelMeans[key] = meansOf(mProbe.read<float>(state));
        }
        return findings;
    }

private:
    EnvironmentImpl const& environment() const { return mBench.target.environment(); }
    bool isAsked(ValueInfo const& value) const { return mQuestions.ranges.contains(value.name); }

    void watchChannels(ValueInfo const& value) {
        for (size_t axis = 0; axis < value.shape.size(); ++axis) {
            TensorAxis const key{value.name, axis};
            Dim const number = static_cast<int64_t>(axis);
            std::vector const along{own({"axis", AttributeKind::kDims, &number, 1})};
            if (mQuestions.channelPeaks.contains(peaksKeyOf(value, axis))) {
                mPeaks[peaksKeyOf(value, axis)] =
                    mProbe.watch(kChannelPeaksOp, {&value}, Type::kFloat32, toInt(value.shape[axis]), along);
            }
            if (mQuestions.channelMeans.contains(key)) {
                mSums[key] = mProbe.watch(kChannelSumsOp, {&value, mProbe.weight()}, Type::kFloat32,
                                          toInt(value.shape[axis]) + 1, along);
            }
        }
    }

    void refuseNan(size_t batch) {
        for (Watched const& watched : mHistograms) {
            if (watched.value->isInput && std::isnan(peakIn(mProbe.read<int64_t>(watched.state, kCompactLength - 1)))) {
                fail("calibration batch ", batch, " has NaN in the input '", watched.value->name, "'");
            }
        }
    }

    double rangeOf(ValueInfo const& value, std::vector<int64_t> const& histogram,
                   VCalibrationAlgorithm const& algorithm) const {
        float const peak = peakIn(histogram);
        if (!std::isfinite(peak) && isAsked(value)) {
            fail("the calibration data makes the tensor '", value.name, "' ", std::isnan(peak) ? "NaN" : "infinite");
        }
        if (!std::isfinite(peak)) {
            return INFINITY;
        }
        // The scale of a smaller peak, or its reciprocal, would not be a normal float32.
        if (peak < 1e-30F) {
            environment().say(Severity::kWarning, "the tensor '", value.name,
                              "' is zero for all calibration data, and gets a range of 1");
            return kRangeOfZeros;
        }
        try {
            Statistics const statistics{
                sizeof(Statistics), {histogram.data(), kHistogramBins}, peak, *mBench.target.eightBitType()};
            Checked checked;
            double const range = checked(algorithm.range(statistics, environment(), checked));
            if (!std::isfinite(range) || range <= 0) {
                fail("it gave the range ", range, " for the tensor '", value.name, "'");
            }
            return range;
        } catch (Error const& error) {
            fail("calibrator '", algorithm.name(), "': ", error.what());
        }
    }

    Bench const& mBench;
    Questions const& mQuestions;
    Probe mProbe;
    std::vector<Watched> mHistograms;
    std::map<std::string, size_t> mPeaks;
    std::map<TensorAxis, size_t> mSums;
};

} // namespace

std::optional<Findings> measureRanges(Bench const& bench, GraphImpl const& graph, Questions const& questions,
                                      VCalibrationAlgorithm const& algorithm) {
    Measurement measurement(bench, graph, questions);
    return measurement.gather() ? std::optional(measurement.conclude(algorithm)) : std::nullopt;
}

} // namespace kiln::core
