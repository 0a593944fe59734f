#include "parsers/common/report.h"

#include <algorithm>

namespace kiln::parsers {

namespace {

constexpr size_t kNodesNamed = 3;
constexpr size_t kReasonsGiven = 3;

using Group = std::vector<Problem const*>;

std::vector<Group> groupedBy(Group const& problems, std::string Problem::* key) {
    std::vector<Group> groups;
    std::unordered_map<std::string, size_t> numbers;
    for (Problem const* problem : problems) {
        auto const [entry, isNew] = numbers.try_emplace(problem->*key, groups.size());
        (isNew ? groups.emplace_back() : groups[entry->second]).push_back(problem);
    }
    return groups;
}

std::string lineFor(Group const& alike) {
    if (alike.size() == 1) {
        return alike[0]->message;
    }
    std::string names;
    for (size_t index = 0; index < std::min(alike.size(), kNodesNamed); ++index) {
        names += text(index == 0 ? "'" : ", '", alike[index]->node, "'");
    }
    return text(alike.size(), " nodes (", alike[0]->type, "), ", alike.size() > kNodesNamed ? "such as " : "", names,
                ": ", alike[0]->reason);
}

} // namespace

std::string groupedReport(std::vector<Problem> const& problems) {
    Group all;
    std::ranges::transform(problems, std::back_inserter(all), [](Problem const& problem) { return &problem; });
    std::string report;
    for (Group const& ofOneType : groupedBy(all, &Problem::type)) {
        std::vector<Group> const reasons = groupedBy(ofOneType, &Problem::reason);
        size_t rest = ofOneType.size();
        for (size_t index = 0; index < std::min(reasons.size(), kReasonsGiven); ++index) {
            report += "\n  " + lineFor(reasons[index]);
            rest -= reasons[index].size();
        }
        if (rest > 0) {
            report += text("\n  ", rest, " more (", ofOneType[0]->type, "), for other reasons");
        }
    }
    return report;
}

} // namespace kiln::parsers
