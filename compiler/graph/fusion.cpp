// One pass in the order of the text. A node joins the open groups whose results it reads at its own
// index, and the joined group runs where that node stood. So a group is closed as soon as a node
// outside it depends on it, and no dependency can be broken.

#include "compiler/graph/fusion.h"

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "compiler/graph/views.h"

namespace kernary {
namespace {

using Form = Declaration::Form;
using Member = FusedGroup::Member;

/// Past these a kernel would spill its registers, and take long to compile.
constexpr std::size_t most_members = 48;
constexpr std::size_t most_fused_tensors = 16;
/// A row op computes what comes before it again in each of its passes.
constexpr std::size_t most_members_before_row = 4;

bool has_plain_options(const Declaration& op) { return !op.fast_math && op.definitions.empty(); }

bool can_anchor_epilogue(const Node& node) {
  const auto is_written = [](const Node::Access& access) { return access.is_written; };
  return node.declaration->takes_epilogue && has_plain_options(*node.declaration) &&
         std::ranges::count_if(node.accesses, is_written) == 1;
}

std::optional<Form> anchor_form(const FusedGroup& group) {
  if (!group.anchor) return std::nullopt;
  return group.members[*group.anchor].node->declaration->form;
}

FusedGroup group_of(const Node& node) {
  Member member{&node, {}};
  // A reduction's loops are over all that it reads, and any other's are over its result.
  std::vector<Product> sizes;
  for (const Node::Access& access : node.accesses) {
    if (access.is_written && node.declaration->form == Form::reduction) continue;
    const std::vector<Product>& own = access.tensor.sizes;
    if (own.size() > sizes.size()) sizes.insert(sizes.begin(), own.size() - sizes.size(), 1);
    for (std::size_t dim = 1; dim <= own.size(); ++dim) {
      if (own.end()[-dim] != 1) sizes.end()[-dim] = own.end()[-dim];
    }
  }
  for (const Node::Access& access : node.accesses) {
    const bool is_broadcast = !access.is_written && is_composable(node);
    member.tensors.push_back(is_broadcast ? expanded(access.tensor, sizes) : access.tensor);
  }
  const bool is_elementwise =
      node.declaration->form == Form::elementwise && !node.declaration->indexed;
  return {{std::move(member)}, is_elementwise ? std::nullopt : std::optional<std::size_t>(0), {}};
}

/// The tensors that a group writes, or those that it reads.
std::vector<const GraphTensor*> tensors_of(const FusedGroup& group, bool written) {
  std::vector<const GraphTensor*> tensors;
  for (const Member& member : group.members) {
    for (std::size_t i = 0; i < member.tensors.size(); ++i) {
      if (member.node->accesses[i].is_written == written) tensors.push_back(&member.tensors[i]);
    }
  }
  return tensors;
}

const GraphTensor* find_in_buffer(const std::vector<const GraphTensor*>& tensors,
                                  std::size_t buffer) {
  const auto found = std::ranges::find(tensors, buffer, &GraphTensor::buffer);
  return found != tensors.end() ? *found : nullptr;
}

Order outermost_first(const GraphTensor& tensor) {
  Order order = memory_order(tensor.strides);
  std::ranges::reverse(order);
  return order;
}

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), users_(graph.buffers.size()) {
    for (const Node& node : graph.nodes) {
      for (const Node::Access& access : node.accesses) users_[access.tensor.buffer].insert(&node);
    }
  }

  std::vector<FusedGroup> run() && {
    for (const Node& node : graph_.nodes) add(node);
    std::vector<FusedGroup> groups;
    for (auto& [last, group] : by_last_node_) {
      group.stored = stored_by(group);
      groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  void add(const Node& node) {
    FusedGroup group = group_of(node);
    const std::vector<const Node*> earlier = open_groups_before(node);
    for (const Node* last : earlier) {
      auto joined = is_composable(node) ? join(by_last_node_.at(last), group) : std::nullopt;
      if (joined) {
        group = std::move(*joined);
        by_last_node_.erase(last);
      }
      open_.erase(last);
    }
    if (is_composable(node) || can_anchor_epilogue(node)) {
      open_.insert(&node);
      for (const bool written : {false, true}) {
        for (const GraphTensor* tensor : tensors_of(group, written))
          (written ? writers_ : readers_)[tensor->buffer].insert(&node);
      }
    }
    by_last_node_.emplace(&node, std::move(group));
  }

  /// Those that must run before the node, each by its last node. A product comes first, because an
  /// elementwise group can still be taken into its epilogue, and then the latest.
  std::vector<const Node*> open_groups_before(const Node& node) {
    std::set<const Node*> found;
    const auto take_open = [&](std::set<const Node*>& groups) {
      for (const Node* last : std::exchange(groups, {})) {
        if (open_.contains(last)) found.insert(last);
      }
    };
    for (const Node::Access& access : node.accesses) {
      take_open(writers_[access.tensor.buffer]);
      if (access.is_written) take_open(readers_[access.tensor.buffer]);
    }
    std::vector<const Node*> ordered(found.rbegin(), found.rend());
    std::ranges::stable_sort(ordered, {},
                             [&](const Node* last) { return !by_last_node_.at(last).anchor; });
    return ordered;
  }

  [[nodiscard]] std::vector<std::size_t> stored_by(const FusedGroup& group) const {
    std::vector<std::size_t> stored;
    for (const GraphTensor* tensor : tensors_of(group, true)) {
      const auto is_member = [&](const Node* user) {
        return std::ranges::count(group.members, user, &Member::node) != 0;
      };
      if (graph_.buffers[tensor->buffer].kind != Buffer::Kind::temporary ||
          !std::ranges::all_of(users_[tensor->buffer], is_member)) {
        stored.push_back(tensor->buffer);
      }
    }
    return stored;
  }

  /// Has an elementwise group loop over the indices of `to`, where it did over those of `from`.
  /// These are two views of the same elements, so the change is a permutation and a reshape.
  bool reindex(FusedGroup& group, const GraphTensor& from, const GraphTensor& to) {
    if (is_same_view(from, to)) return true;
    if (!covers_buffer(from, graph_) || !covers_buffer(to, graph_)) return false;
    const Order before = outermost_first(from);
    const Order after = outermost_first(to);
    Order back(after.size());
    for (std::size_t i = 0; i < after.size(); ++i) back[after[i]] = i;
    const std::vector<Product> sizes = permuted(to, after).sizes;
    for (Member& member : group.members) {
      for (GraphTensor& tensor : member.tensors) {
        const auto view = reshaped(permuted(tensor, before), sizes, graph_.sizes);
        if (!view) return false;
        tensor = permuted(*view, back);
      }
    }
    return true;
  }

  /// Whether each element that one of them writes is touched by the other at the same index alone.
  static bool meet_only_at_one_index(const FusedGroup& producer, const FusedGroup& consumer) {
    const auto produced = tensors_of(producer, true);
    for (const GraphTensor* read : tensors_of(consumer, false)) {
      const GraphTensor* written = find_in_buffer(produced, read->buffer);
      if (written != nullptr && !is_same_view(*written, *read)) return false;
    }
    for (const GraphTensor* written : tensors_of(consumer, true)) {
      if (find_in_buffer(produced, written->buffer) != nullptr) return false;
      for (const GraphTensor* read : tensors_of(producer, false)) {
        if (read->buffer != written->buffer) continue;
        if (producer.anchor || consumer.anchor || !is_same_view(*read, *written)) return false;
      }
    }
    return true;
  }

  /// A reduction has one result, and once it has finished it can read no tensor.
  [[nodiscard]] bool suits_reduction(const FusedGroup& joined, const FusedGroup& producer,
                                     const FusedGroup& consumer) const {
    const std::vector<std::size_t> stored = stored_by(joined);
    if (stored.size() != 1 || stored.front() != joined.members.back().tensors.back().buffer)
      return false;
    const auto produced = tensors_of(producer, true);
    const auto is_produced = [&](const GraphTensor* read) {
      return find_in_buffer(produced, read->buffer) != nullptr;
    };
    // A reduction's input cannot also be its output.
    return find_in_buffer(tensors_of(joined, false), stored.front()) == nullptr &&
           (!producer.anchor || std::ranges::all_of(tensors_of(consumer, false), is_produced));
  }

  [[nodiscard]] bool is_small_enough(const FusedGroup& joined) const {
    const auto written = tensors_of(joined, true);
    std::vector<const GraphTensor*> loaded;
    for (const GraphTensor* read : tensors_of(joined, false)) {
      const auto is_it = [&](const GraphTensor* other) { return is_same_view(*read, *other); };
      if (std::ranges::none_of(written, is_it) && std::ranges::none_of(loaded, is_it))
        loaded.push_back(read);
    }
    return joined.members.size() <= most_members &&
           loaded.size() + stored_by(joined).size() <= most_fused_tensors &&
           (anchor_form(joined) != Form::row || joined.anchor <= most_members_before_row);
  }

  std::optional<FusedGroup> join(FusedGroup producer, FusedGroup consumer) {
    if (producer.anchor && consumer.anchor) return std::nullopt;
    const auto produced = tensors_of(producer, true);
    const auto reads = tensors_of(consumer, false);
    const auto edge = std::ranges::find_if(reads, [&](const GraphTensor* read) {
      return find_in_buffer(produced, read->buffer) != nullptr;
    });
    if (edge == reads.end()) return std::nullopt;
    const GraphTensor read = **edge;
    const GraphTensor written = *find_in_buffer(produced, read.buffer);
    if (!(consumer.anchor ? reindex(producer, written, read) : reindex(consumer, read, written)) ||
        !meet_only_at_one_index(producer, consumer)) {
      return std::nullopt;
    }
    FusedGroup joined = producer;
    joined.members.insert(joined.members.end(), consumer.members.begin(), consumer.members.end());
    if (consumer.anchor) joined.anchor = producer.members.size() + *consumer.anchor;
    if (!is_small_enough(joined) ||
        (anchor_form(joined) == Form::reduction && !suits_reduction(joined, producer, consumer))) {
      return std::nullopt;
    }
    return joined;
  }

  Graph& graph_;
  std::vector<std::set<const Node*>> users_;  ///< Of each buffer.
  // A group goes by its last node, whose address gives its place in the graph.
  std::map<const Node*, FusedGroup> by_last_node_;
  std::set<const Node*> open_;
  std::map<std::size_t, std::set<const Node*>> readers_;
  std::map<std::size_t, std::set<const Node*>> writers_;
};

}  // namespace

bool is_composable(const Node& node) {
  const Declaration& op = *node.declaration;
  const auto is_plain = [&](const Node::Access& access) {
    return access.tensor.device_type == node.accesses.back().tensor.device_type;
  };
  const bool is_scalar = (op.form == Form::elementwise && !op.indexed) || op.form == Form::row ||
                         op.form == Form::reduction;
  return is_scalar && op.errors.empty() && has_plain_options(op) &&
         !node.accesses.front().is_written && std::ranges::all_of(node.accesses, is_plain);
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> is_needed(graph.buffers.size());
  std::vector<Node> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto matters = [&](const Node::Access& access) {
      const std::size_t buffer = access.tensor.buffer;
      return access.is_written &&
             (is_needed[buffer] || graph.buffers[buffer].kind != Buffer::Kind::temporary);
    };
    if (std::ranges::none_of(node->accesses, matters)) continue;
    for (const Node::Access& access : node->accesses) is_needed[access.tensor.buffer] = true;
    live.push_back(std::move(*node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
}

std::vector<FusedGroup> fuse(Graph& graph) { return Fuser(graph).run(); }

}  // namespace kernary
