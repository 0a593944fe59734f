#include "tools/lib/driver/building/stated_shapes.h"

#include <algorithm>

namespace kiln::driver {
namespace {

Ints parseBound(std::string const& joined, int64_t open) {
    Ints numbers;
    for (std::string const& number : split(joined, "xX")) {
        numbers.push_back(number == "any" ? open : parseNumber<int64_t>(number));
    }
    return numbers;
}

ShapeRange parseRange(std::string const& stated, bool isShape) {
    Strings parts = split(stated, ":");
    if (parts.size() <= 1) {
        parts.assign(3, stated);
    }
    if (parts.size() != 3) {
        fail("a range has three parts, MIN:OPT:MAX, not ", parts.size());
    }
    ShapeRange range{parseBound(parts[0], kOpen), parseBound(parts[1], kOpen), parseBound(parts[2], kNoLimit)};
    if (range.min.size() != range.opt.size() || range.max.size() != range.opt.size()) {
        fail("MIN, OPT and MAX must have the same number of axes");
    }
    for (size_t axis = 0; axis < range.opt.size(); ++axis) {
        Ints given = {range.min[axis], range.opt[axis], range.max[axis]};
        std::erase(given, kOpen);
        if (isShape && std::ranges::min(given) < 0) {
            fail("axis ", axis, " has a negative length; for a free one write 'any', or give MIN:OPT:MAX");
        }
        if (!std::ranges::is_sorted(given)) {
            fail("axis ", axis, " does not keep MIN <= OPT <= MAX");
        }
    }
    return range;
}

class ProfileReader {
public:
    void add(std::string const& entry, ShapeRanges StatedProfile::* kind) {
        // A tensor's name may hold any character, so the marks are looked for from the end.
        size_t const equals = entry.rfind('=');
        size_t const mark = entry.find('@', equals == std::string::npos ? 0 : equals);
        StatedProfile& profile = mark == std::string::npos ? mCommon : labelled(entry.substr(mark + 1));
        if (mark == 0) {
            return;
        }
        if (equals == std::string::npos || equals == 0) {
            fail("expected NAME=1x3x224x224 or NAME=MIN:OPT:MAX");
        }
        ShapeRange range = parseRange(entry.substr(0, mark).substr(equals + 1), kind == &StatedProfile::shapes);
        if (!(profile.*kind).emplace(entry.substr(0, equals), std::move(range)).second) {
            fail("that input is given twice; for several profiles, end each range with its own @LABEL");
        }
    }

    StatedProfiles profiles() const {
        StatedProfiles all = mLabelled.empty() ? StatedProfiles(1) : mLabelled;
        for (StatedProfile& profile : all) {
            profile.shapes.insert(mCommon.shapes.begin(), mCommon.shapes.end());
            profile.values.insert(mCommon.values.begin(), mCommon.values.end());
        }
        return all;
    }

private:
    StatedProfile& labelled(std::string const& label) {
        auto const [place, isNew] = mPlaces.try_emplace(label, mLabelled.size());
        return isNew ? mLabelled.emplace_back() : mLabelled[place->second];
    }

    StatedProfile mCommon;
    StatedProfiles mLabelled;
    std::map<std::string, size_t> mPlaces;
};

} // namespace

Ints parseLengths(std::string const& joined) {
    Ints numbers;
    std::ranges::transform(split(joined, "xX"), std::back_inserter(numbers), parseNumber<int64_t>);
    return numbers;
}

StatedProfiles parseProfiles(Strings const& shapes, Strings const& values) {
    ProfileReader reader;
    for (std::string const& entry : shapes) {
        about(text("shape: '", entry, "'"), [&] { reader.add(entry, &StatedProfile::shapes); });
    }
    for (std::string const& entry : values) {
        about(text("values: '", entry, "'"), [&] { reader.add(entry, &StatedProfile::values); });
    }
    return reader.profiles();
}

void checkEntry(std::string const& entry, bool isShape) {
    about(text("'", entry, "'"),
          [&] { ProfileReader().add(entry, isShape ? &StatedProfile::shapes : &StatedProfile::values); });
}

std::map<std::string, Ints> fixedLengths(StatedProfiles const& profiles) {
    std::map<std::string, Ints> fixed;
    for (StatedProfile const& profile : profiles) {
        for (auto const& [name, range] : profile.shapes) {
            if (fixed.try_emplace(name, range.min).first->second.size() != range.min.size()) {
                fail("the profiles give input '", name, "' different numbers of axes");
            }
        }
    }
    for (auto& [name, lengths] : fixed) {
        for (StatedProfile const& profile : profiles) {
            auto const range = profile.shapes.find(name);
            for (size_t axis = 0; axis < lengths.size(); ++axis) {
                bool const agrees = range != profile.shapes.end() && range->second.min[axis] == lengths[axis] &&
                                    range->second.max[axis] == lengths[axis];
                lengths[axis] = agrees ? lengths[axis] : -1;
            }
        }
    }
    return fixed;
}

} // namespace kiln::driver
