#include "cache/store/cache_folder.h"

#include <grp.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/text.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

/// Systems with a umask of 002 give each user a group of that user's name, with nobody else in it.
/// Root's is not one: container platforms run every user in it.
bool is_private_group(gid_t id) {
  std::vector<char> user_text(1 << 14);
  std::vector<char> group_text(1 << 14);
  passwd user{};
  passwd* found_user = nullptr;
  group members{};
  group* found_group = nullptr;
  ::getpwuid_r(::geteuid(), &user, user_text.data(), user_text.size(), &found_user);
  ::getgrgid_r(id, &members, group_text.data(), group_text.size(), &found_group);
  if (id == 0 || found_user == nullptr || found_group == nullptr) return false;
  const std::string_view name = user.pw_name;
  for (char** member = members.gr_mem; *member != nullptr; ++member) {
    if (*member != name) return false;
  }
  return user.pw_gid == id && members.gr_name == name;
}

bool others_can_write(const fs::path& path, const struct stat& status) {
  if ((status.st_mode & S_IWOTH) != 0) return true;
  if ((status.st_mode & S_IWGRP) == 0) return false;
  // With an access list, the group's bits stand for everyone whom it names.
  return ::getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0 ||
         !is_private_group(status.st_gid);
}

}  // namespace

fs::path default_cache_folder() {
  if (const auto folder = environment("KERNARY_CACHE_DIR")) return *folder;
  // The XDG specification says to ignore a relative path, such as an unexpanded "~/.cache".
  const fs::path xdg = environment("XDG_CACHE_HOME").value_or("");
  if (xdg.is_absolute()) return xdg / "kernary";
  const fs::path home = environment("HOME").value_or("");
  return home.is_absolute() ? home / ".cache" / "kernary" : fs::path();
}

fs::path weights_folder_of(const fs::path& cache_file) {
  return fs::path(cache_file).replace_extension("weights");
}

void create_private_folder(const fs::path& folder) {
  const auto create = [&] { return ::mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST; };
  if (create()) return;
  if (errno == ENOENT && folder.has_relative_path()) {
    create_private_folder(folder.parent_path());
    if (create()) return;
  }
  fail_on_file("create", folder);
}

void require_private(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return;
  const std::string name = path.string();
  const bool is_ours = status.st_uid == ::geteuid();
  // Root can run code as this user anyway, so a cache that it has built into an image may be read.
  if ((is_ours || status.st_uid == 0) && !others_can_write(path, status)) return;
  // The sticky bit is not enough: anyone could still put a journal beside the file.
  if (S_ISDIR(status.st_mode) && (status.st_mode & (is_ours ? S_ISVTX : S_IWOTH)) != 0) {
    fail(ErrorCode::untrusted,
         "other users can write to {}; set KERNARY_CACHE_DIR to a new folder inside it", name);
  }
  if (!is_ours) {
    fail(ErrorCode::untrusted,
         "{} belongs to another user (uid {}); set KERNARY_CACHE_DIR to a folder of your own", name,
         status.st_uid);
  }
  fail(ErrorCode::untrusted,
       "other users can write to {0}; delete it, or if you trust what it holds, run chmod go-w "
       "'{0}'",
       name);
}

bool is_on_local_file_system(const fs::path& path) {
  constexpr std::uint32_t zfs = 0x2FC1'2FC1;
  constexpr std::uint32_t bcachefs = 0xCA45'1A4E;
  constexpr auto local_kinds = std::to_array<std::uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
       RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, zfs, bcachefs});
  struct statfs system{};
  return ::statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(local_kinds, static_cast<std::uint32_t>(system.f_type)) != 0;
}

}  // namespace kernary
