// The `kernary` command: its options, its help, and how a failure becomes an exit status.

#include <kernary/error.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <map>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/quantities.h"
#include "cache/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"

namespace kernary::cli {
namespace {

constexpr const char* overview =
    R"(A call is an op and its arguments' metadata. A guard is a call that may have symbols:
  add(f32[2,3], f32[3], alpha=2)
  neg(bf16[8,3]@cuda:0{strides=[1,8],requires_grad})
  mul(f32[B,768], float) where 1<=B<=64

Exit status: 0 yes; 1 no (no match, not covered, damaged, a miss under --on-miss error);
2 bad input or failure. See `kernary COMMAND --help` for each command's options.)";

std::map<std::string, OnMiss> miss_policies() {
  return {{"compile", OnMiss::compile},
          {"background", OnMiss::background},
          {"error", OnMiss::error},
          {"fallback", OnMiss::fallback}};
}

std::string is_not_empty(const std::string& path) {
  return path.empty() ? "the path is empty" : "";
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "kernary " KERNARY_VERSION);
    app_.footer(overview);
    app_.require_subcommand(0, 1);
    app_.allow_extras();
    add_call_commands();
    add_bundle_commands();
    add_inspection_commands();
    add_cache_commands();
    for (CLI::App* command : app_.get_subcommands({})) add_common_options(*command);
    for (const char* name : {"run", "precompile", "gc"}) {
      app_.get_subcommand(name)
          ->add_option("--cache-size", cache_size_,
                       "Such as 500M. Default: KERNARY_CACHE_SIZE, else 2GB")
          ->type_name("SIZE");
    }
    for (const char* name : {"run", "precompile", "merge"}) {
      app_.get_subcommand(name)
          ->add_option("--sign", common_.cache.sign,
                       "Sign new bundles and uploads. Default: KERNARY_SIGN")
          ->type_name("SECRET_KEY")
          ->check(is_not_empty);
    }
  }

  Exit run(int count, char** words) {
    try {
      app_.parse(count, words);
      const Exit status = dispatch();
      if (std::fflush(stdout) != 0) fail_on_file("write", "standard output");
      return status;
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return Exit::yes;
    } catch (const CLI::ParseError& error) {
      return report(fmt::format("{}; see --help", error.what()));
    } catch (const MissError& miss) {
      print_diagnostic(miss.what());
      if (common_.json) {
        say_json({{"status", "miss"},
                  {"compiles", 0},
                  {"guard", miss.nearest().empty() ? Json() : Json(miss.nearest())},
                  {"differences", json_of(miss.differences())},
                  {"error", miss.what()}});
      }
      return Exit::no;
    } catch (const std::bad_alloc&) {
      return report("out of memory");
    } catch (const std::exception& error) {
      return report(error.what());
    }
  }

 private:
  CLI::App& add(const std::string& name, const std::string& summary, const std::string& example,
                std::function<Exit()> action) {
    CLI::App* command = app_.add_subcommand(name, summary)->allow_extras(false);
    command->footer("Example:\n  " + example);
    actions_.emplace(command, std::move(action));
    return *command;
  }

  void add_call_commands() {
    CLI::App& run = add("run", "Run a call, compiling its kernel if need be",
                        "kernary run 'add(a.npy, b.npy, alpha=2)' -o c.npy",
                        [this] { return cli::run(common_, run_); });
    run.add_option("CALL", run_.call,
                   "Each tensor is a .npy file, or metadata to fill with seeded values")
        ->required();
    repeatable(run, "-o,--output", run_.outputs, "OUT.npy",
               "Write the next result here. No other file is changed");
    run.add_option("--seed", run_.seed, "Vary the seeded values");
    run.add_flag("--profile", run_.profile, "Then repeat the call, and time each launch");

    add("explain", "Give a call's outputs, and say whether it would hit and why not",
        "kernary explain 'add(f32[2,3], f32[3])' --bundle model.kbundle",
        [this] { return explain(common_, explained_); })
        .add_option("CALL", explained_, "Or - for one a line from standard input")
        ->required();

    CLI::App& match = add("match", "Check a call against a guard, and list what differs",
                          "kernary match 'neg(f32[N]) where N<=64' 'neg(f32[96])'",
                          [this] { return cli::match(common_, match_); });
    match.add_option("GUARD", match_.guard)->required();
    match.add_option("CALL", match_.call)->required();
    match.add_option("--include-keys", match_.included_keys,
                     "Dispatch keys to add to both sides, with commas");
    match.add_option("--exclude-keys", match_.excluded_keys,
                     "Dispatch keys to take from both sides");
  }

  void add_bundle_commands() {
    CLI::App& build = add("precompile", "Build a bundle from a manifest or a recording",
                          "kernary precompile kernels.json -o model.kbundle --target x86-64-v3",
                          [this] { return build_bundle(common_, build_); });
    build.add_option("MANIFEST", build_.manifest, "JSON, or text with one guard a line")
        ->required();
    build.add_option("-o,--output", build_.output, "The bundle")->required()->type_name("BUNDLE");
    repeatable(
        build, "--target", build_.precompile.targets, "TARGET",
        "native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, sm_XX, sm_90a or compute_XX. Replaces "
        "the manifest's");
    repeatable(build, "--ignore", build_.precompile.ignore, "FIELD",
               "Accept any requires_grad, keys or strides");
    build
        .add_option("-j,--jobs", build_.precompile.jobs,
                    "Compilers at once. Default: all allowed cores")
        ->check(CLI::Range(1, 1024));
    build
        .add_option("--depfile", build_.precompile.depfile,
                    "List the inputs here, for Make or Ninja")
        ->type_name("FILE");
    build.add_option("--shard", build_.shard, "Build only part I of N, counting from 1")
        ->type_name("I/N");

    CLI::App& time =
        add("tune", "Time a manifest's schedules here, and keep the fastest for precompile",
            "kernary tune kernels.json --examples calls.txt",
            [this] { return tune_manifest(common_, tune_); });
    time.add_option("MANIFEST", tune_.manifest, "The choices go beside it, in a .tuning file")
        ->required();
    time.add_option("--examples", tune_.examples, "The calls to time, for guards that have symbols")
        ->type_name("CALLS")
        ->check(is_not_empty);
    repeatable(time, "--target", tune_.targets, "TARGET", "Replaces the manifest's");

    CLI::App& widen = add("generalize", "Turn recordings into a short manifest with symbolic sizes",
                          "kernary generalize calls.txt -o kernels.json",
                          [this] { return generalize_recordings(common_, combine_); });
    widen.add_option("RECORDING", combine_.inputs, "What KERNARY_RECORD wrote")->required();
    widen
        .add_option("-o,--output", combine_.output,
                    "JSON if it ends in .json. Default: standard output")
        ->type_name("MANIFEST");

    CLI::App& check = add("verify", "Check that a bundle is intact, and that it covers some calls",
                          "kernary verify model.kbundle --covers calls.txt",
                          [this] { return verify(common_, verify_); });
    check.add_option("BUNDLE", verify_.bundle)->required();
    check.add_option("--covers", verify_.covers, "A file of calls that every target must serve")
        ->type_name("CALLS")
        ->check(is_not_empty);

    CLI::App& join = add("merge", "Combine bundles, or all the shards of a build",
                         "kernary merge a.kbundle b.kbundle -o all.kbundle",
                         [this] { return merge(common_, combine_); });
    join.add_option("BUNDLE", combine_.inputs)->required();
    join.add_option("-o,--output", combine_.output, "May be one of the inputs")
        ->required()
        ->type_name("BUNDLE");

    add("keygen", "Make a pair of keys, to sign with and to trust", "kernary keygen release",
        [this] { return keygen(common_, key_name_); })
        .add_option("NAME", key_name_, "Writes NAME.key and NAME.pub")
        ->required();
  }

  void add_inspection_commands() {
    add("ls", "List the entries of a bundle or of the writable cache", "kernary ls model.kbundle",
        [this] { return list_entries(common_); })
        .add_option("BUNDLE", inspected_, "Default: the writable cache");
    add("stats", "Count the entries of a bundle or of the writable cache",
        "kernary stats model.kbundle", [this] { return print_stats(common_); })
        .add_option("BUNDLE", inspected_, "Default: the writable cache");
    CLI::App& look =
        add("show", "Print how a call runs: its schedule and code, or a graph's launches",
            "kernary show 'add(f32[8], f32[8])' --bundle model.kbundle",
            [this] { return show(common_, show_); });
    look.add_option("WHAT", show_.what, "A call, or the start of an artifact's key")->required();
    look.add_option("-o,--output", show_.output, "Write the raw image here instead")
        ->type_name("FILE");
    add("ops", "List the ops and their declarations", "kernary ops --kernels my_ops/",
        [this] { return list_ops(common_); });
    add("doctor", "Check the compilers, the hardware and the cache", "kernary doctor",
        [this] { return doctor(common_); });
  }

  void add_cache_commands() {
    CLI::App& trim =
        add("gc", "Remove what was least recently used from the writable cache",
            "kernary gc --max-size 500M --max-age 30d", [this] { return gc(common_, gc_); });
    trim.add_option("--max-size", gc_.max_size, "Default: the cache's cap")->type_name("SIZE");
    trim.add_option("--max-age", gc_.max_age, "Also remove all that has gone unused for this long")
        ->type_name("AGE");
    add("clear", "Empty the writable cache", "kernary clear", [this] { return clear(common_); });
  }

  void add_common_options(CLI::App& command) {
    const std::vector<CLI::Option*> options = {
        command
            .add_option("--cache", common_.cache.dir,
                        "Default: KERNARY_CACHE_DIR, else the XDG cache folder")
            ->type_name("DIR"),
        repeatable(command, "--bundle", common_.cache.bundles, "FILE", "Default: KERNARY_BUNDLES"),
        repeatable(command, "--kernels", common_.cache.kernels, "PATH",
                   "A kernel file, or a folder of them"),
        command.add_option("--on-miss", on_miss_, "Default: compile")
            ->check(CLI::IsMember(miss_policies())),
        command
            .add_option(
                "--remote", common_.cache.remote,
                "redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH. Default: KERNARY_REMOTE")
            ->type_name("URL"),
        repeatable(
            command, "--trust", common_.cache.trust, "PUBLIC_KEY",
            "Refuse bundles and remote kernels that no such key signed. Default: KERNARY_TRUST")
            ->check(is_not_empty),
        command.add_flag("--allow-unsigned", common_.cache.allow_unsigned,
                         "Use the remote with no key. Default: KERNARY_ALLOW_UNSIGNED"),
        command.add_flag("--log", logs_, "Show each miss and compile on standard error"),
        command.add_flag("--json", common_.json, "Print JSON")};
    for (CLI::Option* option : options) option->group("Options of every command");
  }

  /// An option that takes one value each time, so that it never swallows a positional argument.
  template <class Values>
  static CLI::Option* repeatable(CLI::App& command, const std::string& name, Values& values,
                                 const std::string& type, const std::string& help) {
    return command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
  }

  Exit dispatch() {
    if (const std::vector<std::string> extras = app_.remaining(); !extras.empty()) {
      std::vector<std::string_view> names;
      for (const auto& [command, action] : actions_) names.emplace_back(command->get_name());
      const std::string& word = extras.front();
      if (word.starts_with('-')) fail("{}: options go after the command; see --help", word);
      fail("unknown command '{}'; see --help{}", word, suggestion(word, names));
    }
    if (app_.get_subcommands().empty()) fail("a command is needed\n{}", app_.help());
    CacheOptions& cache = common_.cache;
    const CLI::App* command = app_.get_subcommands().front();
    const bool inspects = command->get_name() == "ls" || command->get_name() == "stats";
    if (!inspected_.empty()) cache.bundles = {inspected_};
    if (cache.bundles.empty() && !inspects) cache.bundles = default_bundles();
    cache.on_miss = miss_policies().at(on_miss_);
    if (cache_size_) {
      cache.cache_size = parse_size(*cache_size_, "--cache-size");
      if (cache.cache_size == 0) fail("--cache-size must be more than 0");
    }
    if (logs_ || logging_is_asked_for()) cache.log = print_diagnostic;
    return actions_.at(command)();
  }

  [[nodiscard]] Exit report(std::string cause) const {
    const std::string message = without_secrets(std::move(cause));
    print_diagnostic(message);
    if (common_.json && std::ferror(stdout) == 0) say_json({{"error", message}});
    return Exit::failure;
  }

  CLI::App app_{"An ahead-of-time kernel cache and compiler driver", "kernary"};
  std::map<const CLI::App*, std::function<Exit()>> actions_;
  Common common_;
  std::string on_miss_ = "compile";
  std::optional<std::string> cache_size_;
  bool logs_ = false;
  RunOptions run_;
  std::string explained_;
  std::string key_name_;
  MatchOptions match_;
  BuildOptions build_;
  TuningOptions tune_;
  CombineOptions combine_;
  VerifyOptions verify_;
  ShowOptions show_;
  GcOptions gc_;
  std::filesystem::path inspected_;
};

}  // namespace
}  // namespace kernary::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the options' definitions can.
int main(int count, char** words) {
  return static_cast<int>(kernary::cli::CommandLine().run(count, words));
}
