#include "core/plan/plan.h"

#include "core/plan/stored_graph.h"

namespace kiln::core {
namespace {

using flatbuffers::Offset;
using Entries = std::map<std::string, std::string>;

std::vector<Offset<stored::Entry>> storeEntries(flatbuffers::FlatBufferBuilder& builder, Entries const& entries) {
    std::vector<Offset<stored::Entry>> offsets;
    for (auto const& [key, bytes] : entries) {
        auto const storedKey = builder.CreateString(key);
        offsets.push_back(stored::CreateEntry(builder, storedKey, storeBytes(builder, bytes)));
    }
    return offsets;
}

Entries restoreEntries(flatbuffers::Vector<Offset<stored::Entry>> const& source) {
    Entries entries;
    for (stored::Entry const* entry : source) {
        entries[entry->key()->str()].assign(bytesIn(*entry->bytes()).data(), entry->bytes()->size());
    }
    return entries;
}

Offset<stored::Choice> storeChoice(flatbuffers::FlatBufferBuilder& builder, std::string const& step,
                                   Choice const& choice) {
    std::vector<Offset<stored::Part>> parts;
    for (Choice const& part : choice.parts) {
        parts.push_back(stored::CreatePartDirect(builder, part.tactic.c_str(), part.variant.c_str(), &part.point,
                                                 part.mostElements));
    }
    return stored::CreateChoiceDirect(builder, step.c_str(), choice.tactic.c_str(), choice.variant.c_str(),
                                      parts.empty() ? nullptr : &parts);
}

Choice restoreChoice(stored::Choice const& source) {
    Choice choice{source.tactic()->str(), source.variant()->str()};
    if (source.parts() != nullptr) {
        for (stored::Part const* part : *source.parts()) {
            choice.parts.push_back({part->tactic()->str(), part->variant()->str(),
                                    Ints(part->point()->begin(), part->point()->end()), part->most_elements()});
        }
    }
    return choice;
}

} // namespace

std::unique_ptr<GraphImpl> makeGraph(std::shared_ptr<Platform> const& platform) {
    return std::make_unique<GraphImpl>([platform](std::string const& op) { return platform->catalog().findOp(op); });
}

void writePlan(Plan const& plan, Catalog const& catalog, VByteSink& sink) {
    flatbuffers::FlatBufferBuilder builder;
    WeightTable weights;
    std::vector<Offset<stored::Profile>> profiles;
    for (PlanProfile const& profile : plan.profiles) {
        auto const graph = storeGraph(*profile.graph, catalog, builder, weights);
        std::vector<Offset<stored::Choice>> choices;
        for (auto const& [step, choice] : profile.choices) {
            choices.push_back(storeChoice(builder, step, choice));
        }
        profiles.push_back(stored::CreateProfileDirect(builder, graph, &choices, profile.hasFreeAxes));
    }
    auto const settings = storeEntries(builder, plan.settings);
    auto const code = storeEntries(builder, plan.code);
    auto const remarks = storeEntries(builder, plan.remarks);
    std::vector<Offset<stored::Range>> ranges;
    for (auto const& [tensor, range] : plan.ranges) {
        ranges.push_back(stored::CreateRangeDirect(builder, tensor.c_str(), range));
    }
    auto const root = stored::CreatePlanDirect(builder, plan.backend.c_str(), plan.device.c_str(), &settings, &profiles,
                                               &code, weights.add(plan.notes), plan.notes.size(), &remarks, &ranges);
    writeStored(kPlanFile, builder, root, weights, sink);
}

Plan readPlan(Bytes const& file, std::shared_ptr<Platform> const& platform) {
    Envelope const envelope = openEnvelope(kPlanFile, file);
    auto const& source = verifiedRoot<stored::Plan>(kPlanFile, envelope.metadata);
    Plan plan{.backend = source.backend()->str(),
              .device = source.device()->str(),
              .settings = restoreEntries(*source.settings()),
              .code = restoreEntries(*source.code()),
              .notes = envelope.weights.part(source.notes_offset(), source.notes_size()).view(),
              .remarks = restoreEntries(*source.remarks()),
              .weightBytes = envelope.weights.size - source.notes_size()};
    for (stored::Range const* range : *source.ranges()) {
        plan.ranges[range->tensor()->str()] = range->range();
    }
    for (stored::Profile const* stored : *source.profiles()) {
        PlanProfile& profile =
            plan.profiles.emplace_back(PlanProfile{makeGraph(platform), {}, stored->has_free_axes()});
        restoreGraph(*stored->graph(), envelope.weights, *platform, *profile.graph);
        for (stored::Choice const* choice : *stored->choices()) {
            profile.choices[choice->step()->str()] = restoreChoice(*choice);
        }
    }
    if (plan.profiles.empty()) {
        fail("the plan is damaged: it has no graph");
    }
    return plan;
}

void writeGraphFile(GraphImpl const& graph, Catalog const& catalog, VByteSink& sink) {
    flatbuffers::FlatBufferBuilder builder;
    WeightTable weights;
    auto const root = storeGraph(graph, catalog, builder, weights);
    writeStored(kGraphFile, builder, root, weights, sink);
}

std::unique_ptr<GraphImpl> readGraphFile(Bytes const& file, std::shared_ptr<Platform> const& platform) {
    Envelope const envelope = openEnvelope(kGraphFile, file);
    std::unique_ptr<GraphImpl> graph = makeGraph(platform);
    restoreGraph(verifiedRoot<stored::Graph>(kGraphFile, envelope.metadata), envelope.weights, *platform, *graph);
    return graph;
}

} // namespace kiln::core
