#include "core/api/builder/profile.h"

#include <algorithm>

namespace kiln::api {

void ProfileImpl::store(char const* input, bool ofValues, OptProfileSelector select, Ints numbers) {
    auto const index = static_cast<size_t>(checkedEnum(select, "selector"));
    std::array<List, 3>& range = mRanges[{required(input, "the input's name"), ofValues}];
    for (List const& other : range) {
        if (other && &other != &range[index] && other->size() != numbers.size()) {
            fail("'", input, "' was given ", other->size(), " numbers before, and now ", numbers.size());
        }
    }
    range[index] = std::move(numbers);
}

Ints const* ProfileImpl::find(char const* input, bool ofValues, OptProfileSelector select) const {
    auto const index = static_cast<size_t>(checkedEnum(select, "selector"));
    auto const range = mRanges.find({required(input, "the input's name"), ofValues});
    return range != mRanges.end() && range->second[index] ? &*range->second[index] : nullptr;
}

void ProfileImpl::check() const {
    for (auto const& [key, range] : mRanges) {
        auto const& [min, opt, max] = range;
        if (!min || !opt || !max) {
            fail("the profile lacks kMIN, kOPT or kMAX for '", key.first, "'");
        }
        if (!std::ranges::equal(*min, *opt, std::less_equal()) || !std::ranges::equal(*opt, *max, std::less_equal())) {
            fail("the profile must have kMIN <= kOPT <= kMAX for '", key.first, "', but has ", *min, ", ", *opt,
                 " and ", *max);
        }
    }
}

std::optional<ShapeRange> ProfileImpl::rangeOf(std::string const& input, bool ofValues) const {
    auto const range = mRanges.find({input, ofValues});
    if (range == mRanges.end()) {
        return std::nullopt;
    }
    return ShapeRange{range->second[0].value(), range->second[1].value(), range->second[2].value()};
}

std::vector<std::string> ProfileImpl::inputs() const {
    std::vector<std::string> names;
    for (auto const& [key, range] : mRanges) {
        names.push_back(key.first);
    }
    return names;
}

bool ProfileImpl::setDimensions(char const* input, OptProfileSelector select, Dims dims) noexcept {
    return mErrors.succeeds([&] {
        Ints const lengths = lengthsOf(dims);
        if (std::ranges::any_of(lengths, [](int64_t length) { return length < 0; })) {
            fail("the dimensions ", lengths, " have a negative length");
        }
        store(input, false, select, lengths);
    });
}

Dims ProfileImpl::getDimensions(char const* input, OptProfileSelector select) const noexcept {
    return mErrors.valueOr(kNoDims, [&] {
        auto const* const lengths = find(input, false, select);
        return lengths != nullptr ? toDims(*lengths) : kNoDims;
    });
}

bool ProfileImpl::setShapeValues(char const* input, OptProfileSelector select, int32_t const* values,
                                 int32_t count) noexcept {
    return mErrors.succeeds([&] { storeValues(input, select, values, count); });
}

int32_t ProfileImpl::getNbShapeValues(char const* input) const noexcept {
    return mErrors.valueOr(-1, [&] {
        for (auto const select : {OptProfileSelector::kMIN, OptProfileSelector::kOPT, OptProfileSelector::kMAX}) {
            if (auto const* const values = find(input, true, select)) {
                return static_cast<int32_t>(values->size());
            }
        }
        return -1;
    });
}

int32_t const* ProfileImpl::getShapeValues(char const* input, OptProfileSelector select) const noexcept {
    return mErrors.orNull([&] {
        auto const* const values = find(input, true, select);
        if (values != nullptr && !std::ranges::equal(mNarrowed[values], *values)) {
            mNarrowed[values] = toInt32s(*values);
        }
        return values != nullptr ? mNarrowed[values].data() : nullptr;
    });
}

bool ProfileImpl::setExtraMemoryTarget(float target) noexcept {
    return mErrors.succeeds([&] {
        if (!(target >= 0 && target <= 1)) {
            fail("the target is ", target, ", but must be from 0 to 1");
        }
        mExtraMemory = target;
    });
}

bool ProfileImpl::isValid() const noexcept {
    Checked ignored;
    return guard(ignored, [this] { return check(), true; });
}

} // namespace kiln::api
