#include "tools/lib/driver/building/token_calibration.h"

#include <algorithm>
#include <span>

namespace kiln::driver {
namespace {

/// In longer steps the last product, which gets at most one token for each row of pages, would see few of them.
constexpr int64_t kStepTokens = 512;

} // namespace

TokenCalibration::TokenCalibration(Workbench const& bench, StatedProfile const& profile)
    : mBench(bench), mPageTokens(profile.shapes.at("cache.0").max[3]),
      mMostSequences(profile.shapes.at("pages").max[0]),
      mSequenceTokens(std::min(kStepTokens, profile.shapes.at("pages").max[1] * mPageTokens)), mRanges(profile.shapes) {
    // The watched graph copies its caches, so it must not make room for the largest that a generator may have.
    mRanges.at("cache.0").max[0] = mMostSequences + 2 * kStepTokens / mPageTokens;
    mRanges.at("tokens").opt = {kStepTokens};
    for (auto const& [name, range] : mRanges) {
        mRangeViews.push_back({name.c_str(), range.min, range.opt, range.max});
    }
    mProfile.ranges = mRangeViews;
}

bool TokenCalibration::hasWaiting() {
    while (mWaiting.empty()) {
        std::optional<std::vector<Array>> const sample = mReader->next();
        if (!sample) {
            return false;
        }
        Array const& ids = sample->front();
        Array const* const mask = sample->size() > 1 ? &sample->back() : nullptr;
        if (mask != nullptr && mask->shape != ids.shape) {
            fail("the calibration data has ", ids.count(), " token ids in a row, but a mask of ", mask->count());
        }
        for (int64_t index = 0, kept = 0; index < ids.count(); ++index) {
            if (mask == nullptr || mask->integer(index) != 0) {
                (kept++ % mSequenceTokens == 0 ? mWaiting.emplace_back() : mWaiting.back())
                    .push_back(ids.data<int32_t>()[index]);
            }
        }
    }
    return true;
}

int64_t TokenCalibration::planStep() {
    mLists.clear();
    Tokens& tokens = mLists["tokens"];
    std::vector<Tokens> rows;
    int32_t pages = 0;
    size_t width = 0;
    for (; std::ssize(tokens) < kStepTokens && std::ssize(rows) < mMostSequences && hasWaiting();
         mWaiting.pop_front()) {
        Tokens& row = rows.emplace_back();
        for (int32_t position = 0; position < std::ssize(mWaiting.front()); ++position) {
            if (position % mPageTokens == 0) {
                row.push_back(pages++);
            }
            tokens.push_back(mWaiting.front()[position]);
            mLists["positions"].push_back(position);
            mLists["slots"].push_back(static_cast<int32_t>(row.back() * mPageTokens + position % mPageTokens));
            mLists["sequences"].push_back(static_cast<int32_t>(rows.size() - 1));
        }
        width = std::max(width, row.size());
    }
    rows.resize(std::min(std::ssize(tokens), mMostSequences));
    for (size_t number = 0; number < rows.size(); ++number) {
        mLists["last_tokens"].push_back(static_cast<int32_t>((number + 1) * tokens.size() / rows.size() - 1));
        rows[number].resize(width);
        std::ranges::copy(rows[number], std::back_inserter(mLists["pages"]));
    }
    return pages;
}

int64_t TokenCalibration::readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept {
    return guard(error, [&]() -> int64_t {
        if (index == 0) {
            mReader.emplace(mBench, InputSpecs{{"input_ids", Type::kInt32, {1, -1}}}, Ints(),
                            InputSpecs{{"attention_mask", Type::kInt32, {1, -1}}});
            mWaiting.clear();
        }
        if (!hasWaiting()) {
            return 0;
        }
        int64_t const pages = planStep();
        int64_t const rows = std::ssize(mLists.at("last_tokens"));
        mShapes.assign(count, {});
        for (size_t number = 0; number < count; ++number) {
            std::string const name = inputs[number].name;
            Ints& shape = mShapes[number] = {inputs[number].shape.begin(), inputs[number].shape.end()};
            if (name == "pages") {
                shape = {rows, std::ssize(mLists.at(name)) / rows};
            } else {
                shape.at(0) = mLists.contains(name)        ? std::ssize(mLists.at(name))
                              : name.starts_with("cache.") ? pages
                                                           : rows;
            }
            inputs[number].shape = shape;
            mZeros.resize(std::max(mZeros.size(), byteCount(shape, sizeOf(inputs[number].type))));
        }
        for (BatchInput& input : std::span(inputs, count)) {
            input.data = mLists.contains(input.name) ? static_cast<void*>(mLists.at(input.name).data()) : mZeros.data();
        }
        return 1;
    });
}

} // namespace kiln::driver
