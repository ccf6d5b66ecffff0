#include "cache/remote/tls.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <string>

#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "cache/remote/blob_store.h"

// OpenSSL works on buffers in memory, and a `Socket` moves their bytes. So deadlines and signals
// are handled in one place, and each call to OpenSSL is short enough for a fork to wait for it.

namespace kernary::remote {
namespace {

void* openssl_symbol(const char* name) {
  static void* const library = [] {
    void* newer = ::dlopen("libssl.so.3", RTLD_NOW | RTLD_LOCAL);
    return newer != nullptr ? newer : ::dlopen("libssl.so.1.1", RTLD_NOW | RTLD_LOCAL);
  }();
  void* symbol = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (symbol == nullptr) fail<Outage>("TLS needs OpenSSL (libssl.so.3), which is not installed");
  return symbol;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KERNARY_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(openssl_symbol(#name))

struct OpenSsl {
  KERNARY_IMPORT(BIO_new);
  KERNARY_IMPORT(BIO_read);
  KERNARY_IMPORT(BIO_s_mem);
  KERNARY_IMPORT(BIO_write);
  KERNARY_IMPORT(ERR_clear_error);
  KERNARY_IMPORT(ERR_get_error);
  KERNARY_IMPORT(ERR_reason_error_string);
  KERNARY_IMPORT(SSL_CTX_ctrl);
  KERNARY_IMPORT(SSL_CTX_free);
  KERNARY_IMPORT(SSL_CTX_load_verify_locations);
  KERNARY_IMPORT(SSL_CTX_new);
  KERNARY_IMPORT(SSL_CTX_set_default_passwd_cb);
  KERNARY_IMPORT(SSL_CTX_set_default_verify_paths);
  KERNARY_IMPORT(SSL_CTX_set_verify);
  KERNARY_IMPORT(SSL_CTX_use_PrivateKey_file);
  KERNARY_IMPORT(SSL_CTX_use_certificate_chain_file);
  KERNARY_IMPORT(SSL_connect);
  KERNARY_IMPORT(SSL_ctrl);
  KERNARY_IMPORT(SSL_free);
  KERNARY_IMPORT(SSL_get0_param);
  KERNARY_IMPORT(SSL_get_error);
  KERNARY_IMPORT(SSL_get_verify_result);
  KERNARY_IMPORT(SSL_new);
  KERNARY_IMPORT(SSL_read);
  KERNARY_IMPORT(SSL_set1_host);
  KERNARY_IMPORT(SSL_set_bio);
  KERNARY_IMPORT(SSL_write);
  KERNARY_IMPORT(TLS_client_method);
  KERNARY_IMPORT(X509_VERIFY_PARAM_set1_ip_asc);
  KERNARY_IMPORT(X509_verify_cert_error_string);
};

#undef KERNARY_IMPORT
// NOLINTEND(bugprone-macro-parentheses)

const OpenSsl& openssl() {
  const ForkShield shield;
  static const OpenSsl functions;
  return functions;
}

class TlsTransport final : public Transport {
 public:
  TlsTransport(const Address& address, Deadline deadline) : socket_(address, deadline) {
    // Reading the system's authorities takes tens of milliseconds, which are not the server's.
    const auto start = Deadline::clock::now();
    create_session(address);
    complete([&] { return api_.SSL_connect(session_.get()); },
             deadline + (Deadline::clock::now() - start));
  }

  void send(std::string_view bytes, Deadline deadline) override {
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, 1 << 18);
      const auto write = [&] {
        return api_.SSL_write(session_.get(), piece.data(), static_cast<int>(piece.size()));
      };
      bytes.remove_prefix(complete(write, deadline));
    }
  }

  std::string receive(Deadline deadline) override {
    std::string bytes(1 << 14, '\0');
    const auto read = [&] {
      return api_.SSL_read(session_.get(), bytes.data(), static_cast<int>(bytes.size()));
    };
    bytes.resize(complete(read, deadline));
    return bytes;
  }

 private:
  void create_session(const Address& address) {
    const ForkShield shield;
    const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(
        api_.SSL_CTX_new(api_.TLS_client_method()), api_.SSL_CTX_free);
    if (!context) fail_on_tls();
    api_.SSL_CTX_ctrl(context.get(), SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
    api_.SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
    read_certificates(context.get(), address);
    session_.reset(api_.SSL_new(context.get()));
    if (!session_) fail_on_tls();
    incoming_ = api_.BIO_new(api_.BIO_s_mem());
    outgoing_ = api_.BIO_new(api_.BIO_s_mem());
    api_.SSL_set_bio(session_.get(), incoming_, outgoing_);
    if (incoming_ == nullptr || outgoing_ == nullptr || !expect_host(address.host)) fail_on_tls();
  }

  void read_certificates(SSL_CTX* context, const Address& address) const {
    const auto require = [&](int status, std::string_view what, const std::string& file) {
      if (status == 1) return;
      api_.ERR_clear_error();
      fail<Outage>("{} cannot be read as {} in PEM", file, what);
    };
    if (const std::string& file = address.authorities_file; file.empty()) {
      api_.SSL_CTX_set_default_verify_paths(context);
    } else {
      require(api_.SSL_CTX_load_verify_locations(context, file.c_str(), nullptr), "certificates",
              file);
    }
    const std::string& certificate = address.certificate_file;
    if (certificate.empty()) return;
    // OpenSSL would otherwise ask for a passphrase on the terminal.
    api_.SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
    require(api_.SSL_CTX_use_certificate_chain_file(context, certificate.c_str()), "a certificate",
            certificate);
    const std::string& key = address.key_file.empty() ? certificate : address.key_file;
    require(api_.SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM),
            "the certificate's unencrypted key", key);
  }

  bool expect_host(std::string host) {
    if (in6_addr ignored{}; ::inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
                            ::inet_pton(AF_INET6, host.c_str(), &ignored) == 1) {
      return api_.X509_VERIFY_PARAM_set1_ip_asc(api_.SSL_get0_param(session_.get()),
                                                host.c_str()) == 1;
    }
    // A managed service needs the name to choose its certificate.
    api_.SSL_ctrl(session_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                  host.data());
    return api_.SSL_set1_host(session_.get(), host.c_str()) == 1;
  }

  /// Repeats a step, moving bytes both ways, until it gives a positive result.
  template <class Step>
  std::size_t complete(Step step, Deadline deadline) {
    for (std::string received;; received = socket_.receive(deadline)) {
      const auto [result, to_send] = advance(step, received);
      socket_.send(to_send, deadline);
      if (result > 0) return static_cast<std::size_t>(result);
    }
  }

  template <class Step>
  std::pair<int, std::string> advance(Step step, const std::string& received) {
    const ForkShield shield;
    api_.ERR_clear_error();
    if (!received.empty()) {
      api_.BIO_write(incoming_, received.data(), static_cast<int>(received.size()));
    }
    const int result = step();
    if (result <= 0 && api_.SSL_get_error(session_.get(), result) != SSL_ERROR_WANT_READ) {
      fail_on_tls();
    }
    std::string to_send;
    std::array<char, 1 << 14> buffer{};
    for (int count = 0; (count = api_.BIO_read(outgoing_, buffer.data(), buffer.size())) > 0;) {
      to_send.append(buffer.data(), count);
    }
    return {result, std::move(to_send)};
  }

  /// Leaves OpenSSL's queue of errors empty, since the host may use it too.
  [[noreturn]] void fail_on_tls() const {
    const char* reason = api_.ERR_reason_error_string(api_.ERR_get_error());
    api_.ERR_clear_error();
    if (const auto verdict = session_ ? api_.SSL_get_verify_result(session_.get()) : X509_V_OK;
        verdict != X509_V_OK) {
      fail<Outage>("its certificate is refused: {}", api_.X509_verify_cert_error_string(verdict));
    }
    fail<Outage>("TLS failed: {}", reason != nullptr ? reason : "it closed the connection");
  }

  const OpenSsl& api_ = openssl();
  Socket socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> session_{nullptr, api_.SSL_free};
  // The session owns these two.
  BIO* incoming_ = nullptr;
  BIO* outgoing_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> connect_with_tls(const Address& address, Deadline deadline) {
  return std::make_unique<TlsTransport>(address, deadline);
}

}  // namespace kernary::remote
