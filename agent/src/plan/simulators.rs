//! From simulators' names to their UDIDs, by way of `simctl`.

use super::{surroundings::Surroundings, tool};
use crate::failure::usage;
use anyhow::{Context, Result, anyhow};
use onelane_proto::text::{fold, quoted};
use onelane_proto::{Claim, Resource, config::Span, kinds::Kind};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// The first call after a boot starts CoreSimulator, which is slow.
const TIMEOUT: Span = Span::seconds(30);
const TIMEOUT_VARIABLE: &str = "ONELANE_SIMCTL_TIMEOUT";

/// This Mac's simulators. They are listed at most once, and only to look up a name.
pub struct Simulators {
    here: Surroundings,
    devices: Option<Vec<Device>>,
}

impl Simulators {
    pub fn new(here: &Surroundings) -> Self {
        Self { here: here.clone(), devices: None }
    }

    /// A claim for any one simulator that matches `UDID` or `NAME[,OS=V]`.
    pub fn any(&mut self, wanted: &str) -> Result<Claim> {
        let resource = device(wanted)?;
        if is_udid(wanted) {
            return Ok(resource.into());
        }
        let split = wanted.rsplit_once(',').and_then(|(name, os)| Some((name, os.trim().strip_prefix("OS=")?)));
        let (name, os) = split.map_or((wanted, None), |(name, os)| (name, Some(os)));
        let choices = self.matching(name, os)?;
        if choices.is_empty() {
            return Err(usage(format!("no available simulator matches {}; {}", quoted(wanted), self.instead(name)?)));
        }
        Ok(Claim { choices, count: 1, ..resource.into() })
    }

    /// The available simulators of this name, newest system first. `os` is `latest`, or
    /// a version, in which `17` stands for any 17.x.
    pub fn matching(&mut self, name: &str, os: Option<&str>) -> Result<Vec<Resource>> {
        let mut found: Vec<_> = self.devices()?.iter().filter(|d| d.is_named(name) && d.fault().is_none()).collect();
        if let Some(os) = os {
            let latest = found.first().filter(|_| os.eq_ignore_ascii_case("latest"));
            let wanted = latest.map_or_else(|| version(os), |newest| newest.version.clone());
            // A runtime's id leaves out the patch number: 17.0.1 is listed as 17-0.
            found.retain(|found| !wanted.is_empty() && found.version.iter().zip(&wanted).all(|(a, b)| a == b));
        }
        found.into_iter().map(|found| device(&found.udid)).collect()
    }

    /// What there is, for someone who asked for what there is not.
    fn instead(&mut self, name: &str) -> Result<String> {
        let devices = self.devices()?;
        let namesakes = devices.iter().filter(|device| device.is_named(name)).map(|device| {
            let os = device.version.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
            let fault = device.fault().map(|fault| format!(" (unavailable: {})", quoted(fault))).unwrap_or_default();
            quoted(&format!("{},OS={os}", device.name)) + &fault
        });
        let mut known: BTreeSet<_> = namesakes.collect();
        if known.is_empty() {
            known = devices.iter().filter(|d| d.fault().is_none()).map(|device| quoted(&device.name)).collect();
        }
        let known = if known.is_empty() { "none".into() } else { Vec::from_iter(known).join(", ") };
        Ok(format!("this Mac has {known}"))
    }

    fn devices(&mut self) -> Result<&[Device]> {
        if self.devices.is_none() {
            let timeout = self.here.text(TIMEOUT_VARIABLE).map_or(Ok(TIMEOUT), |text| text.parse());
            let timeout = timeout.map_err(|error| anyhow!("{TIMEOUT_VARIABLE}: {error}"))?;
            let listed = tool::ask(&self.here, &["xcrun", "simctl", "list", "devices", "--json"], timeout);
            self.devices = Some(listed.and_then(|json| parse(&json)).with_context(|| {
                format!("cannot look up a simulator's name (give its UDID, or more time with {TIMEOUT_VARIABLE})")
            })?);
        }
        Ok(self.devices.as_deref().unwrap_or_default())
    }
}

/// The resource for one device. A simulator's UDID is shown in upper case, the
/// only case that `-destination` takes.
pub fn device(udid: &str) -> Result<Resource> {
    let name = if hex_groups(udid) == Some(UUID.to_vec()) { udid.to_ascii_uppercase() } else { udid.to_owned() };
    Resource::named(Kind::Simulator, &name).map_err(usage)
}

/// Whether `text` is the UDID of a simulator, or of a real device in either of its shapes.
pub fn is_udid(text: &str) -> bool {
    hex_groups(text).is_some_and(|groups| groups == UUID || groups == [8, 16] || groups == [40])
}

const UUID: [usize; 5] = [8, 4, 4, 4, 12];

fn hex_groups(text: &str) -> Option<Vec<usize>> {
    text.split('-').map(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(group.len())).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    udid: String,
    name: String,
    /// A boolean, or in one release of Xcode 10, `YES` or `NO`.
    #[serde(default)]
    is_available: serde_json::Value,
    availability_error: Option<String>,
    /// `(available)` or `(unavailable, …)`, before there was `isAvailable`.
    availability: Option<String>,
    #[serde(skip)]
    version: Vec<u32>,
}

impl Device {
    fn is_named(&self, name: &str) -> bool {
        [&self.name, &self.udid].iter().any(|own| fold(own.trim()) == fold(name.trim()))
    }

    /// Why it cannot be used.
    fn fault(&self) -> Option<&str> {
        let old = self.availability.as_deref().filter(|text| text.contains("unavailable"));
        let unavailable = self.is_available == false || self.is_available == "NO" || old.is_some();
        unavailable.then(|| self.availability_error.as_deref().or(old).unwrap_or("no reason given"))
    }
}

fn parse(json: &[u8]) -> Result<Vec<Device>> {
    #[derive(Deserialize)]
    struct List {
        devices: BTreeMap<String, Vec<Device>>,
    }
    let list: List = serde_json::from_slice(json).context("simctl's answer is not a list of devices")?;
    let mut devices = Vec::new();
    for (runtime, listed) in list.devices {
        devices.extend(listed.into_iter().map(|device| Device { version: version(&runtime), ..device }));
    }
    devices.sort_by(|a, b| b.version.cmp(&a.version));
    Ok(devices)
}

/// The numbers in `17.2`, `iOS 12.1` or `com.apple.CoreSimulator.SimRuntime.iOS-17-2`.
fn version(text: &str) -> Vec<u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}
