//! The security flags of `serve`, which are also the `[security]` table of its config.

use anyhow::{Result, ensure};
use serde::Deserialize;
use std::path::{Path, PathBuf};

// Secrets are named by file: any account can read a process's flags.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "Security")]
#[group(id = "security")]
#[serde(deny_unknown_fields, default)]
pub struct Options {
    /// This coordinator's file from `pki issue`; turns mutual TLS on
    #[arg(long, value_name = "FILE")]
    pub credentials: Option<PathBuf>,
    /// The list from `pki revoke` [default: revoked.txt beside the credentials]
    #[arg(long, value_name = "FILE")]
    pub revoked: Option<PathBuf>,
    /// A file whose first line is the dashboard's password
    #[arg(long, value_name = "FILE")]
    pub dashboard_password_file: Option<PathBuf>,
    /// The authority that signed etcd's certificates; turns TLS towards etcd on
    #[arg(long, value_name = "FILE")]
    pub etcd_ca: Option<PathBuf>,
    /// The certificate to show to etcd
    #[arg(long, value_name = "FILE")]
    pub etcd_cert: Option<PathBuf>,
    /// Its private key [default: in the certificate's file]
    #[arg(long, value_name = "FILE")]
    pub etcd_key: Option<PathBuf>,
    /// The user to log in to etcd as
    #[arg(long, value_name = "NAME")]
    pub etcd_user: Option<String>,
    /// A file whose first line is that user's password
    #[arg(long, value_name = "FILE")]
    pub etcd_password_file: Option<PathBuf>,
}

impl Options {
    /// These options, with the gaps filled from the config file.
    pub fn or(self, from_file: Self) -> Self {
        Self {
            credentials: self.credentials.or(from_file.credentials),
            revoked: self.revoked.or(from_file.revoked),
            dashboard_password_file: self.dashboard_password_file.or(from_file.dashboard_password_file),
            etcd_ca: self.etcd_ca.or(from_file.etcd_ca),
            etcd_cert: self.etcd_cert.or(from_file.etcd_cert),
            etcd_key: self.etcd_key.or(from_file.etcd_key),
            etcd_user: self.etcd_user.or(from_file.etcd_user),
            etcd_password_file: self.etcd_password_file.or(from_file.etcd_password_file),
        }
    }

    /// The same, with relative paths taken from `base`.
    pub fn anchored(self, base: &Path) -> Self {
        let anchor = |path: Option<PathBuf>| path.map(|path| base.join(path));
        Self {
            credentials: anchor(self.credentials),
            revoked: anchor(self.revoked),
            dashboard_password_file: anchor(self.dashboard_password_file),
            etcd_ca: anchor(self.etcd_ca),
            etcd_cert: anchor(self.etcd_cert),
            etcd_key: anchor(self.etcd_key),
            etcd_user: self.etcd_user,
            etcd_password_file: anchor(self.etcd_password_file),
        }
    }

    /// Refuses an option that would do nothing, or do harm, without another.
    pub(super) fn check(&self) -> Result<()> {
        let needs = [
            ("revoked", self.revoked.is_some(), "credentials", self.credentials.is_some()),
            ("etcd-cert", self.etcd_cert.is_some(), "etcd-ca", self.etcd_ca.is_some()),
            ("etcd-key", self.etcd_key.is_some(), "etcd-cert", self.etcd_cert.is_some()),
            ("etcd-user", self.etcd_user.is_some(), "etcd-password-file", self.etcd_password_file.is_some()),
            ("etcd-password-file", self.etcd_password_file.is_some(), "etcd-user", self.etcd_user.is_some()),
            // Without TLS the password would cross the network in the clear.
            ("etcd-user", self.etcd_user.is_some(), "etcd-ca", self.etcd_ca.is_some()),
        ];
        for (option, given, other, other_given) in needs {
            ensure!(!given || other_given, "--{option} needs --{other} too");
        }
        Ok(())
    }
}
