#include "core/schedule/homes.h"

#include "core/schedule/joining.h"

namespace kiln::core {

void Homes::settle(NodeImpl const& join) {
    ValueInfo const* const output = join.outputs[0];
    Target const& target = mScheduling.target;
    if (!isJoin(join) || !target.environment().flag(kSharesWindows) || !mScheduling.isEarly(output->shape)) {
        return;
    }
    Home const outer =
        mHomes.find(output) != nullptr ? mHomes.at(output) : Home{output, Shape(output->shape.size(), 0)};
    std::vector<Shape> const origins = originsOf(join);
    for (size_t index = 0; index < join.inputs.size(); ++index) {
        ValueInfo const* const input = join.inputs[index];
        if (input->data == nullptr && !input->isOutput && mHomes.find(input) == nullptr &&
            target.storageOf(*input, Side::kDevice) == target.storageOf(*outer.whole, Side::kDevice)) {
            Shape origin = origins[index];
            std::ranges::transform(origin, outer.origin, origin.begin(), std::plus());
            mHomes[input] = {outer.whole, std::move(origin)};
        }
    }
}

Placement Homes::windowOf(ValueInfo const* value, Home const& home, Placement const& whole) const {
    return whole.windowAt(value, home.origin, mScheduling.target.traits().alignment);
}

bool Homes::admits(ValueInfo const* value, Format format) const {
    Home const* const home = mHomes.find(value);
    if (home == nullptr || format.type != mScheduling.target.storageOf(*home->whole, Side::kDevice) ||
        (format.layout != Layout::kLinear && format.layout != Layout::kChannelsLast)) {
        return false;
    }
    Placement const* const known = mWholes.find(home->whole);
    Placement const whole = known != nullptr ? *known : Placement::dense(home->whole, format, Side::kDevice);
    Placement const window = windowOf(value, *home, whole);
    int64_t const alignment = mScheduling.target.traits().alignment;
    return whole.layout == format.layout && onlyWidensRows(whole, window, alignment) &&
           isMultipleOf(window.offset * window.elementBytes(), alignment);
}

Placement Homes::moveIn(ValueInfo const* value, Format format) {
    Home& home = mHomes[value];
    if (mWholes.find(home.whole) == nullptr) {
        mWholes[home.whole] = mSteps.allocate(Placement::dense(home.whole, format, Side::kDevice));
    }
    home.isFilled = true;
    return windowOf(value, home, mWholes.at(home.whole));
}

void Homes::bringHome(ValueInfo const* value) {
    auto const joins = [](NodeInfo const* user) { return isJoin(implOf(user)); };
    if (mHomes.find(value) == nullptr || isFilled(value) || mScheduling.target.traits().isHost ||
        std::ranges::count_if(value->users, joins) < 2) {
        return;
    }
    Placement const source = mSteps.original(value);
    Placement const* const whole = mWholes.find(mHomes.at(value).whole);
    Format const format = whole != nullptr ? Format{whole->type, whole->layout} : Format{source.type, source.layout};
    if (source.side == Side::kDevice && admits(value, format)) {
        mSteps.convert(source, moveIn(value, format), "several joins take it");
    }
}

std::optional<Placement> Homes::viewOf(NodeImpl const& join) {
    std::optional<Home> shared;
    std::vector<Shape> const origins = originsOf(join);
    for (size_t index = 0; index < join.inputs.size(); ++index) {
        if (!isFilled(join.inputs[index])) {
            return std::nullopt;
        }
        Home home = mHomes.at(join.inputs[index]);
        std::ranges::transform(home.origin, origins[index], home.origin.begin(), std::minus());
        if (shared && (shared->whole != home.whole || shared->origin != home.origin)) {
            return std::nullopt;
        }
        shared = std::move(home);
    }
    ValueInfo const* const output = join.outputs[0];
    Placement const& whole = mWholes.at(shared->whole);
    if (whole.type != mScheduling.target.storageOf(*output, Side::kDevice)) {
        return std::nullopt;
    }
    if (Home const* const own = mHomes.find(output);
        own != nullptr && own->whole == shared->whole && own->origin == shared->origin) {
        mHomes[output].isFilled = true;
    }
    return output == shared->whole ? whole : windowOf(output, *shared, whole);
}

Placement Homes::roomFor(ValueInfo const* output, Format format) {
    if (Placement const* const whole = mWholes.find(output)) {
        return *whole;
    }
    Home const* const home = mHomes.find(output);
    Placement const* const outer = home != nullptr ? mWholes.find(home->whole) : nullptr;
    if (outer != nullptr && admits(output, {format.type, outer->layout})) {
        return moveIn(output, format);
    }
    return mSteps.allocate(Placement::dense(output, format, Side::kDevice));
}

bool Homes::liesAt(ValueInfo const* value, Placement const& window) const {
    if (!isFilled(value)) {
        return false;
    }
    Placement const own = windowOf(value, mHomes.at(value), mWholes.at(mHomes.at(value).whole));
    return own.buffer == window.buffer && own.offset == window.offset;
}

} // namespace kiln::core
