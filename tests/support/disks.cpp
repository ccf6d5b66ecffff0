#include "tests/support/disks.h"

#include <sqlite3.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>

namespace kernary::test {
namespace {

FaultyDisk* faulty_disk = nullptr;
sqlite3_vfs* real_vfs = nullptr;
sqlite3_vfs faulty_vfs;
std::int64_t pretended_magic_number = 0;

bool disk_fails() { return faulty_disk != nullptr && faulty_disk->fails_now(); }

/// A file stays the real VFS's own. Only its table of methods is swapped for one of these.
struct FaultyMethods : sqlite3_io_methods {
  const sqlite3_io_methods* real;
};

template <auto method, int error, class... Arguments>
int fail_or_forward(sqlite3_file* file, Arguments... arguments) {
  if (disk_fails()) return error;
  return (static_cast<const FaultyMethods*>(file->pMethods)->real->*method)(file, arguments...);
}

template <auto method, int error, class... Arguments>
int fail_or_forward(sqlite3_vfs* /*vfs*/, Arguments... arguments) {
  return disk_fails() ? error : (real_vfs->*method)(real_vfs, arguments...);
}

template <auto method, int error, class Table>
void intercept(Table& table) {
  if (table.*method != nullptr) table.*method = fail_or_forward<method, error>;
}

const sqlite3_io_methods* with_faults(const sqlite3_io_methods* real) {
  using Methods = sqlite3_io_methods;
  static std::map<const Methods*, FaultyMethods> tables;
  FaultyMethods& table = tables[real] = {*real, real};
  intercept<&Methods::xRead, SQLITE_IOERR_READ>(table);
  intercept<&Methods::xWrite, SQLITE_FULL>(table);
  intercept<&Methods::xTruncate, SQLITE_IOERR_TRUNCATE>(table);
  // No test cuts the power, so none need wait for the disk.
  table.xSync = [](sqlite3_file*, int) { return disk_fails() ? SQLITE_IOERR_FSYNC : SQLITE_OK; };
  intercept<&Methods::xFileSize, SQLITE_IOERR_FSTAT>(table);
  intercept<&Methods::xLock, SQLITE_IOERR_LOCK>(table);
  intercept<&Methods::xCheckReservedLock, SQLITE_IOERR_CHECKRESERVEDLOCK>(table);
  intercept<&Methods::xShmMap, SQLITE_IOERR_SHMMAP>(table);
  return &table;
}

int open_with_faults(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                     int* flags_used) {
  file->pMethods = nullptr;
  if (disk_fails()) return SQLITE_CANTOPEN;
  const int status = real_vfs->xOpen(real_vfs, name, file, flags, flags_used);
  if (file->pMethods != nullptr) file->pMethods = with_faults(file->pMethods);
  return status;
}

}  // namespace

FaultyDisk::FaultyDisk(std::int64_t first, std::int64_t last) : first_(first), last_(last) {
  real_vfs = sqlite3_vfs_find(nullptr);
  faulty_vfs = *real_vfs;
  faulty_vfs.zName = "faulty";
  faulty_vfs.xOpen = open_with_faults;
  intercept<&sqlite3_vfs::xDelete, SQLITE_IOERR_DELETE>(faulty_vfs);
  intercept<&sqlite3_vfs::xAccess, SQLITE_IOERR_ACCESS>(faulty_vfs);
  sqlite3_vfs_register(&faulty_vfs, 1);
  faulty_disk = this;
}

FaultyDisk::~FaultyDisk() {
  faulty_disk = nullptr;
  sqlite3_vfs_unregister(&faulty_vfs);
  sqlite3_vfs_register(real_vfs, 1);
}

bool FaultyDisk::fails_now() {
  const std::int64_t number = operations_++;
  return number >= first_ && number <= last_;
}

PretendedFileSystem::PretendedFileSystem(std::int64_t magic_number) {
  pretended_magic_number = magic_number;
}

PretendedFileSystem::~PretendedFileSystem() { pretended_magic_number = 0; }

}  // namespace kernary::test

// The library is linked statically, so it calls this in place of the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those names are reserved.
extern "C" int statfs(const char* path, struct statfs* system) noexcept {
  const auto status = static_cast<int>(::syscall(SYS_statfs, path, system));
  if (const auto magic = kernary::test::pretended_magic_number) system->f_type = magic;
  return status;
}

// The name that it has under _FILE_OFFSET_BITS=64, which hiredis asks for.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int statfs64(const char* path, struct statfs64* system) noexcept {
  return statfs(path, reinterpret_cast<struct statfs*>(system));
}
