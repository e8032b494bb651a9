//! The user who called sudo.

use std::env;
use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist};

pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    /// None if the user database does not know the id.
    pub account: Option<User>,
}

impl Caller {
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        (geteuid().is_root() && !uid.is_root()).then(|| Self { uid, gid, account: User::from_uid(uid).ok().flatten() })
    }

    pub fn home(&self) -> Option<PathBuf> {
        Some(self.account.as_ref()?.dir.clone())
    }

    pub fn groups(&self) -> Vec<Gid> {
        let name = self.account.as_ref().and_then(|account| CString::new(account.name.as_str()).ok());
        name.and_then(|name| getgrouplist(&name, self.gid).ok()).unwrap_or_else(|| vec![self.gid])
    }
}
