//! The evidence that a foreign lock is abandoned. What cannot be checked keeps the lock.

use super::Foreign;
use crate::process::Excused;
use crate::settings::Settings;
use crate::{os, process};
use onelane_explain::words;
use onelane_proto::Inspection;
use onelane_proto::clock::unix_ms;
use onelane_proto::inspection::Finding;

/// Makes the three checks. It may take a while, so it runs beside the agent's own task.
pub async fn inspect(lock: &Foreign, settings: &Settings, boot_id: &str) -> Inspection {
    let earlier_boot = lock.owner.as_ref().is_some_and(|owner| !owner.boot_id.is_empty() && owner.boot_id != boot_id);
    let stale = heartbeat_stale(lock, settings);
    let (job_ended, no_writers) = if earlier_boot {
        let rebooted: Verdict = Ok("the lock is from an earlier boot".to_owned());
        (rebooted.clone(), rebooted)
    } else {
        let (for_scan, settings_for_scan) = (lock.clone(), settings.clone());
        let scan = tokio::task::spawn_blocking(move || no_writers(&for_scan, &settings_for_scan));
        (job_ended(lock, settings).await, scan.await.unwrap_or_else(|error| Err(error.to_string())))
    };
    Inspection {
        directory: lock.directory.to_string_lossy().into_owned(),
        heartbeat_stale: Some(finding(stale)),
        job_ended: Some(finding(job_ended)),
        no_writers: Some(finding(no_writers)),
        removed: false,
    }
}

pub fn findings(inspection: &Inspection) -> [(&'static str, Finding); 3] {
    let Inspection { heartbeat_stale, job_ended, no_writers, .. } = inspection.clone();
    [("heartbeat_stale", heartbeat_stale), ("job_ended", job_ended), ("no_writers", no_writers)]
        .map(|(name, finding)| (name, finding.unwrap_or_default()))
}

pub fn is_abandoned(inspection: &Inspection) -> bool {
    findings(inspection).iter().all(|(_, finding)| finding.passed)
}

/// Passed or failed, each with its evidence.
pub type Verdict = Result<String, String>;

fn finding(verdict: Verdict) -> Finding {
    Finding { passed: verdict.is_ok(), detail: verdict.unwrap_or_else(|detail| detail) }
}

pub fn heartbeat_stale(lock: &Foreign, settings: &Settings) -> Verdict {
    let (age, limit) = (unix_ms().saturating_sub(lock.heartbeat_ms), settings.max_pipeline_time.ms);
    let detail =
        format!("the heartbeat is {} old, and max_pipeline_time is {}", words::duration(age), words::duration(limit));
    if age > limit { Ok(detail) } else { Err(detail) }
}

async fn job_ended(lock: &Foreign, settings: &Settings) -> Verdict {
    let owner = lock.owner.as_ref().ok_or("there is no owner file to name a process")?;
    let named = owner.process.ok_or("the owner file names no pid")?;
    let pids = os::pids().map_err(|error| format!("cannot list processes: {error}"))?;
    for pid in pids {
        let facts = os::inspect(pid).map_err(|error| format!("cannot inspect pid {pid}: {error}"))?;
        let Some(facts) = facts.filter(os::Facts::is_alive) else { continue };
        // A script gives no start time, so whatever has its pid counts as the script.
        let is_owner = facts.pid == named.pid && (named.started == 0 || facts.is(&named));
        let is_left = facts.pid != named.pid && [facts.group, facts.session].contains(&named.pid);
        if is_owner || is_left {
            return Err(format!("{} is still running", process::describe(pid)));
        }
    }
    let Some(command) = &settings.job_ended_command else { return Ok(format!("pid {} is gone", named.pid)) };
    let mut request = lock.as_request(&settings.node);
    request.run_id.clone_from(&owner.run_id);
    let directory = [("ONELANE_LOCK_DIR", lock.directory.as_os_str())];
    onelane_proto::hook::job_ended(command, &request, &directory).await?;
    Ok(format!("pid {} is gone, and job_ended_command agrees", named.pid))
}

fn no_writers(lock: &Foreign, settings: &Settings) -> Verdict {
    let configured = settings.protected_paths.get(&lock.resource.identity).into_iter().flatten();
    let paths: Vec<_> = lock.owner.iter().flat_map(|owner| &owner.paths).chain(configured).cloned().collect();
    if paths.is_empty() {
        return Ok("neither the owner file nor protected_paths names a path".into());
    }
    let started_before = lock.owner.as_ref().and_then(|owner| owner.process).unwrap_or_default().started;
    let writers =
        process::writers(&paths, lock.uid, &Excused { spare: &settings.spare, started_before, logs: Vec::new() });
    match writers.map_err(|error| format!("cannot list processes: {error}"))? {
        writers if writers.is_empty() => Ok("nothing has a protected path open for writing".into()),
        writers => Err(process::list(writers.iter().map(ToString::to_string))),
    }
}
