#include "core/runtime/describe.h"

#include <nlohmann/json.hpp>

namespace kiln::core {
namespace {

using Json = nlohmann::ordered_json;

template <typename Items, typename Convert>
Json listOf(Items const& items, Convert const& convert) {
    Json list = Json::array();
    for (auto const& item : items) {
        list.push_back(convert(item));
    }
    return list;
}

void write(Json const& json, VByteSink& sink) {
    std::string const dumped = json.dump(-1, ' ', false, Json::error_handler_t::replace);
    sink.write(dumped.data(), dumped.size());
}

/// Operands that share memory have the same number.
Json bufferJson(Schedule const& schedule, size_t buffer) {
    return buffer != kNoBuffer ? Json(schedule.rootOf(buffer).first) : Json();
}

std::string reasonFor(Step const& step, Plan const& plan) {
    // A conversion's node belongs to no graph.
    if (step.conversion != nullptr) {
        return step.reason;
    }
    auto remark = plan.remarks.find(lastingKeyOf(*step.node));
    if (remark == plan.remarks.end() && step.inputs.size() > 1 && step.inputs[1].layout == Layout::kPacked &&
        sizeOf(step.inputs[1].value->type) > 1) {
        // A float product that was fused into another op has kept its name.
        remark = std::ranges::find(plan.remarks, implOf(step.node).stem,
                                   [](auto const& each) { return each.first.substr(each.first.find(' ') + 1); });
    }
    return remark != plan.remarks.end() ? remark->second : step.reason;
}

Json partJson(RatedOffer const& part) {
    return {{"tactic", part.tactic->name()}, {"variant", part.proposal.variant}, {"most_elements", part.mostElements}};
}

/// Whether the value grows with the first axis of one of its graph's inputs.
bool isBatched(ValueInfo const& value, GraphImpl const& graph) {
    return std::ranges::any_of(graph.inputs(), [&](ValueInfo const* input) {
        auto const usesBatch = [&](Dim dim) {
            return std::ranges::count(symbolsOf(dim), asSymbol(input->shape[0])) > 0;
        };
        return !input->shape.empty() && std::ranges::any_of(value.shape, usesBatch);
    });
}

Json stepsJson(Schedule const& schedule, Plan const& plan) {
    auto const operandJson = [&](Placement const& operand) {
        return Json{{"name", operand.value->name},
                    {"type", toText(operand.type)},
                    {"layout", toText(operand.layout)},
                    {"shape", listOf(operand.value->shape, optimumOf)},
                    {"batched", isBatched(*operand.value, *schedule.graph)},
                    {"constant", operand.value->data != nullptr},
                    {"buffer", bufferJson(schedule, operand.buffer)}};
    };
    return listOf(schedule.steps, [&](Step const& step) {
        Json body = Json::array();
        for (auto const& nested : step.bodies) {
            std::ranges::copy(stepsJson(*nested, plan), std::back_inserter(body));
        }
        return Json{{"name", step.name},
                    {"op", step.node->op},
                    {"tactic", step.offer.tactic->name()},
                    {"variant", step.offer.proposal.variant},
                    {"parts", listOf(step.offer.parts, partJson)},
                    {"host", step.side == Side::kHost},
                    {"reason", reasonFor(step, plan)},
                    {"workspace_bytes", step.offer.proposal.workspaceBytes},
                    {"workspace_buffer", bufferJson(schedule, step.workspace)},
                    {"inputs", listOf(step.inputs, operandJson)},
                    {"outputs", listOf(step.outputs, operandJson)},
                    {"body", body}};
    });
}

Json arenaJson(Schedule const& schedule) {
    DimValues optimum = DimValues::atOptimum();
    std::vector<size_t> const slotStarts = schedule.slotStarts(optimum);
    Json places = Json::array();
    for (size_t index = 0; index < schedule.buffers.size(); ++index) {
        if (Buffer const& buffer = schedule.buffers[index];
            buffer.kind == Buffer::Kind::kTemporary && buffer.side == Side::kDevice) {
            places.push_back({{"buffer", index},
                              {"offset", buffer.slot ? slotStarts[*buffer.slot] : buffer.start},
                              {"bytes", buffer.slot ? optimumOf(buffer.bytes) : rangeOf(buffer.bytes).max}});
        }
    }
    return places;
}

Json bindingJson(Binding const& binding) {
    return {{"name", binding.info.name},         {"input", binding.info.isInput},
            {"type", toText(binding.info.type)}, {"shape", toText(binding.value->shape)},
            {"min", binding.range.min},          {"opt", binding.range.opt},
            {"max", binding.range.max}};
}

Json variantJson(LoadedPlan::Variant const& variant, Plan const& plan) {
    return {{"bindings", listOf(variant.bindings, bindingJson)},
            {"arena_bytes", variant.schedule->arenaBytes[0]},
            {"live_bytes", variant.schedule->liveBytes},
            {"arena", arenaJson(*variant.schedule)},
            {"steps", stepsJson(*variant.schedule, plan)}};
}

Json pluginJson(Plugin const* plugin) {
    auto const nameOf = [](auto const& item) { return item->name(); };
    auto const tacticJson = [](Owned<VTactic> const& tactic) {
        return Json{{"name", tactic->name()}, {"op", tactic->op()}, {"device", tactic->device()}};
    };
    return {{"name", plugin->name},
            {"path", plugin->path},
            {"ops", listOf(plugin->ops, nameOf)},
            {"rewrites", listOf(plugin->rewrites, nameOf)},
            {"backends", listOf(plugin->backends, nameOf)},
            {"calibrators", listOf(plugin->calibrators, nameOf)},
            {"tactics", listOf(plugin->tactics, tacticJson)}};
}

Json deviceJson(Platform& platform, std::string const& backend) {
    platform.loadPluginsFor(backend);
    try {
        return {{"backend", backend},
                {"identity", platform.open(backend, platform.environment()).device->traits().identity}};
    } catch (Error const& error) {
        return {{"backend", backend}, {"error", error.what()}};
    }
}

} // namespace

void describeEngine(LoadedPlan const& loaded, VByteSink& sink) {
    Target const& target = *loaded.target;
    std::set<std::string> plugins;
    for (LoadedPlan::Variant const& variant : loaded.variants) {
        for (Schedule const* schedule : variant.schedule->withBodies()) {
            for (NodeImpl const* node : schedule->graph->runningOrder()) {
                plugins.insert(target.platform().catalog().providerOf(*node->definition));
            }
        }
    }
    Settings expanded = loaded.plan.settings;
    std::erase_if(expanded, [](auto const& setting) { return !setting.first.starts_with(kExpandedNodesSetting); });
    write(
        {{"backend", target.backend()},
         {"device", target.traits().identity},
         {"precision", target.precision()},
         {"memory_bytes", loaded.memoryBytes},
         {"plan_bytes", loaded.file.size},
         {"weight_bytes", loaded.plan.weightBytes},
         {"plugins", plugins},
         {"ranges", loaded.plan.ranges},
         {"rebuild_settings", expanded},
         {"profiles", listOf(loaded.variants, [&](auto const& variant) { return variantJson(variant, loaded.plan); })}},
        sink);
}

void describePlatform(Platform& platform, VByteSink& sink) {
    Catalog const& catalog = platform.catalog();
    Json const devices =
        listOf(catalog.backends(), [&](VBackend const* backend) { return deviceJson(platform, backend->name()); });
    auto const skippedJson = [](SkippedPlugin const& plugin) {
        return Json{{"path", plugin.path}, {"reason", plugin.reason}};
    };
    write({{"plugins", listOf(catalog.plugins(), pluginJson)},
           {"skipped", listOf(catalog.skipped(), skippedJson)},
           {"devices", devices},
           {"folders", platform.folders()}},
          sink);
}

} // namespace kiln::core
