#include "tools/lib/driver/running/independence.h"

#include "tools/lib/driver/running/description.h"

#include <kiln/sdk/runner.h>
#include <nlohmann/json.hpp>

#include <random>

namespace kiln::driver {
namespace {

/// How far a row may move with its place and the batch's size, which change the kernels, relative to its size.
constexpr double kRoundingInFp32 = 1e-3;
constexpr double kRoundingInFewerBits = 3e-2;
/// For an axis that varies, where its range allows: some models cannot take the length that they were tuned for.
constexpr int64_t kTunedLength = 0;
constexpr int64_t kTrialLengths[] = {kTunedLength, 8, 64};

/// The elements of one row of all outputs.
using Result = std::vector<std::vector<double>>;

class Trial {
public:
    Trial(VEngine const& engine, int64_t length) : mRunner(engine), mLength(length) {}

    bool keepsRowsApart(double rounding, int64_t crowdRows) {
        Arrays const own = drawRow(0.7);
        Arrays const quiet = drawRow(0);
        Arrays const loud = drawRow(8);
        std::optional<Result> const alone = resultOf(0, {&own});
        auto const isAsAlone = [&](std::optional<Result> const& result) {
            return alone && result && std::ranges::equal(*result, *alone, [&](auto const& found, auto const& expected) {
                       return isNear(found, expected, rounding);
                   });
        };
        // Beside another neighbour the same kernels run, so not one bit may change.
        auto const agree = [&](std::optional<Result> const& one, std::optional<Result> const& other) {
            return one == other && isAsAlone(one);
        };
        // A model may read the batch's length or a row's place in a way that two rows do not show.
        std::vector<Arrays const*> crowd(crowdRows, &loud);
        crowd.back() = &own;
        return agree(resultOf(0, {&own, &quiet}), resultOf(0, {&own, &loud})) &&
               agree(resultOf(1, {&quiet, &own}), resultOf(1, {&loud, &own})) &&
               isAsAlone(resultOf(crowdRows - 1, crowd));
    }

private:
    static bool isNear(std::vector<double> const& found, std::vector<double> const& expected, double rounding) {
        double error = 0;
        double size = 0;
        for (size_t index = 0; index < std::min(found.size(), expected.size()); ++index) {
            error += (found[index] - expected[index]) * (found[index] - expected[index]);
            size += expected[index] * expected[index];
        }
        return found.size() == expected.size() && error <= rounding * rounding * size;
    }

    Arrays drawRow(double scale) {
        Arrays row;
        for (size_t binding = 0; binding < inputCountOf(mRunner.engine()); ++binding) {
            BindingInfo const& input = *mRunner.engine().binding(binding, 0);
            Ints shape = {1};
            for (size_t axis = 1; axis < input.opt.size(); ++axis) {
                shape.push_back(
                    std::clamp(mLength == kTunedLength ? input.opt[axis] : mLength, input.min[axis], input.max[axis]));
            }
            Array& array = row[input.name] = Array::zeros(input.type, shape);
            for (int64_t index = 0; index < array.count(); ++index) {
                // 0 and 1 are valid as indices and as masks alike.
                array.setReal(index, isFloat(input.type) ? std::normal_distribution()(mLots) * scale
                                                         : double(std::uniform_real_distribution()(mLots) < scale));
            }
        }
        return row;
    }

    /// Nothing where an output has not one row for each of `rows`.
    std::optional<Result> resultOf(int64_t place, std::vector<Arrays const*> const& rows) {
        for (auto const& [name, first] : *rows[0]) {
            Array batch{first.type, first.shape};
            batch.shape[0] = std::ssize(rows);
            for (Arrays const* row : rows) {
                batch.bytes.insert(batch.bytes.end(), row->at(name).bytes.begin(), row->at(name).bytes.end());
            }
            mRunner.copyInput(name, batch);
        }
        Result result;
        for (auto const& [name, output] : mRunner.run({})) {
            if (output.shape[0] != std::ssize(rows)) {
                return std::nullopt;
            }
            int64_t const count = output.count() / output.shape[0];
            char const* const row = output.bytes.data() + place * count * sizeOf(output.type);
            result.push_back(Array::copyOf(output.type, {count}, row).reals());
        }
        return result;
    }

    Runner mRunner;
    int64_t mLength;
    std::mt19937 mLots;
};

/// Such as a maximum over the batch, which may decide something only on data that no trial has.
bool condensesRows(nlohmann::json const& step) {
    auto const isBatched = [](nlohmann::json const& operand) { return operand.at("batched").get<bool>(); };
    return std::ranges::any_of(step.at("inputs"), isBatched) && !std::ranges::all_of(step.at("outputs"), isBatched);
}

} // namespace

int64_t mostRows(VEngine const& engine) {
    int64_t most = inputCountOf(engine) > 0 ? kNoLimit : 1;
    for (size_t binding = 0; binding < engine.bindingCount(); ++binding) {
        BindingInfo const& info = *engine.binding(binding, 0);
        if (info.shape.empty() || info.shape[0] != -1 || info.isShapeInput) {
            return 1;
        }
        most = info.isInput ? std::min(most, info.max[0]) : most;
    }
    return most;
}

int64_t largestSharedBatch(VEngine const& engine, int64_t wanted) {
    int64_t const most = std::min(wanted, mostRows(engine));
    if (most <= 1) {
        return 1;
    }
    nlohmann::json const description = nlohmann::json::parse(describe(engine));
    if (std::ranges::any_of(description.at("profiles").at(0).at("steps"), condensesRows)) {
        return 1;
    }
    double const rounding = description.at("precision") == "fp32" ? kRoundingInFp32 : kRoundingInFewerBits;
    for (int64_t const length : kTrialLengths) {
        try {
            return Trial(engine, length).keepsRowsApart(rounding, most) ? most : 1;
        } catch (Error const&) {
            continue;
        }
    }
    return 1;
}

} // namespace kiln::driver
