#include "core/store/code_tables.h"

#include "core/base/secrets.h"
#include "core/store/codec.h"

#include <algorithm>

namespace stepscope {
namespace {

/// Few texts make up most rows, and masking is slow.
class MaskedTexts {
public:
    const std::string& operator()(const std::string& text) {
        const auto [entry, isNew] = masked_.try_emplace(text);
        if (isNew) {
            entry->second = maskSecrets(text);
        }
        return entry->second;
    }

private:
    std::map<std::string, std::string> masked_;
};

void requireAmounts(const Database& database, std::initializer_list<double> amounts,
                    const std::string& table) {
    constexpr double limit = 1e30;
    if (!std::ranges::all_of(amounts, [](double amount) { return amount >= 0 && amount < limit; })) {
        database.failAsDamaged("table " + table + " holds an impossible value");
    }
}

void readTaskGraphs(const Database& database, Run& run) {
    constexpr std::size_t maxTasks = 4'000'000;
    std::size_t count = 0;
    for (Statement row = database.query(
             "SELECT rank, first_step, steps, queue_depth, backlog_ns, tasks FROM task_graphs ORDER BY rank");
         row.next();) {
        TaskGraph& graph = run.taskGraphs.emplace_back();
        row.read(graph.rank, graph.firstStep, graph.steps, graph.queueDepth, graph.backlog);
        auto tasks = decodeTasks(row.column<Blob>().bytes);
        count += tasks ? tasks->size() : 0;
        if (!tasks || graph.steps < 1 || graph.queueDepth < 1 || count > maxTasks) {
            database.failAsDamaged("a task graph does not decode");
        }
        graph.tasks = std::move(*tasks);
    }
}

} // namespace

void writeCodeTables(const Database& database, const Run& run) {
    constexpr std::optional<int> nextId;
    MaskedTexts masked;
    Statement sites = database.inserter("worker_sites");
    for (const SourceSample& site : run.workerSamples) {
        sites.run(masked(site.file), site.line, masked(site.function), masked(site.callee), site.time);
    }
    Statement modules = database.inserter("modules");
    for (const ModuleInfo& module : run.code.modules) {
        modules.run(nextId, masked(module.path), masked(module.className), masked(module.parent),
                    module.instances, module.calls, module.unoptimized);
    }
    Statement places = database.inserter("code_places");
    int id = 0;
    for (const auto& [module, line, library, inPytorch] : run.code.places) {
        places.run(id++, masked(module), masked(line.file), line.line, masked(line.function),
                   masked(library.file), library.line, masked(library.function), inPytorch);
    }
    Statement costs = database.inserter("code_costs");
    for (const CodeCost& cost : run.code.costs) {
        costs.run(cost.place, cost.phase, cost.recomputed, masked(cost.caller), masked(cost.name),
                  masked(cost.shapes), cost.calls, cost.callerCalls, cost.events, cost.host, cost.idle,
                  cost.device, cost.transfers, cost.syncs, cost.flops, cost.bytes);
    }
    Statement graphBreaks = database.inserter("graph_breaks");
    for (const auto& [line, reason] : run.code.graphBreaks) {
        graphBreaks.run(masked(line.file), line.line, masked(line.function), masked(reason));
    }
    Statement graphs = database.inserter("task_graphs");
    for (const TaskGraph& graph : run.taskGraphs) {
        graphs.run(graph.rank, graph.firstStep, graph.steps, graph.queueDepth, graph.backlog,
                   Blob{encodeTasks(graph.tasks)});
    }
    Statement source = database.inserter("source_lines");
    for (const auto& [line, text] : run.code.source) {
        source.run(masked(line.first), line.second, masked(text));
    }
}

void readCodeTables(const Database& database, Run& run) {
    if (!database.hasTable("code_costs")) {
        return;
    }
    if (database.hasTable("task_graphs")) {
        readTaskGraphs(database, run);
    }
    CodeProfile& code = run.code;
    for (Statement row = database.query("SELECT file, line, function, callee, time_ns FROM worker_sites");
         row.next();) {
        SourceSample& site = run.workerSamples.emplace_back(SourceSample{.phase = Phase::Data});
        row.read(site.file, site.line, site.function, site.callee, site.time);
        requireAmounts(database, {toSeconds(site.time)}, "worker_sites");
    }
    for (Statement row = database.query(
             "SELECT path, class, parent, instances, calls, unoptimized FROM modules ORDER BY id");
         row.next();) {
        ModuleInfo& module = code.modules.emplace_back();
        row.read(module.path, module.className, module.parent, module.instances, module.calls,
                 module.unoptimized);
        requireAmounts(database, {module.calls}, "modules");
    }
    for (Statement row = database.query("SELECT module, file, line, function, library_file, library_line, "
                                        "library_function, in_pytorch FROM code_places ORDER BY id");
         row.next();) {
        auto& [module, line, library, inPytorch] = code.places.emplace_back();
        row.read(module, line.file, line.line, line.function, library.file, library.line, library.function,
                 inPytorch);
    }
    for (Statement row = database.query(
             "SELECT place_id, phase, recomputed, caller, operator, shapes, calls, caller_calls, events, "
             "host_s, idle_s, device_s, transfers_s, syncs, flops, bytes FROM code_costs");
         row.next();) {
        CodeCost& cost = code.costs.emplace_back();
        row.read(cost.place, cost.phase, cost.recomputed, cost.caller, cost.name, cost.shapes, cost.calls,
                 cost.callerCalls, cost.events, cost.host, cost.idle, cost.device, cost.transfers, cost.syncs,
                 cost.flops, cost.bytes);
        requireAmounts(database,
                       {cost.place < code.places.size() ? 0.0 : -1.0, cost.calls, cost.callerCalls,
                        cost.events, cost.host, cost.idle, cost.device, cost.transfers, cost.syncs,
                        cost.flops.value_or(0), cost.bytes.value_or(0)},
                       "code_costs");
    }
    for (Statement row = database.query("SELECT file, line, function, reason FROM graph_breaks");
         row.next();) {
        auto& [line, reason] = code.graphBreaks.emplace_back();
        row.read(line.file, line.line, line.function, reason);
    }
    for (Statement row = database.query("SELECT file, line, text FROM source_lines"); row.next();) {
        SourceText::key_type line;
        row.read(line.first, line.second);
        row.read(code.source[line]);
    }
}

} // namespace stepscope
