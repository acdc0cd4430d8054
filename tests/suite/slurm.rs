//! What `--slurm` submits, against stand-ins for `sbatch` and `scontrol`. `external.rs` has a real cluster.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

/// Each call is a line of `calls`, and its job's command is `job-N`. It refuses a merge while `full` exists.
const SBATCH: &str = r#"#!/bin/sh
echo "$*" >>calls
id=$(wc -l <calls)
for word; do case $word in --wrap=*) printf '%s\n' "${word#--wrap=}" >"job-$id" ;; esac; done
if [ -e full ] && grep -q ' merge ' "job-$id"; then echo 'too many jobs' >&2; exit 1; fi
echo 'Welcome to the cluster'
echo "$id;cluster"
"#;

fn cluster() -> Folder {
    let folder = Folder::new()
        .with("s.ron", r#"Scenario(host: [Kernel(time: "1ms")])"#)
        .with("bin/sbatch", SBATCH)
        .with("bin/scontrol", "#!/bin/sh\necho 'MaxArraySize            = 1001'\n");
    for program in ["bin/sbatch", "bin/scontrol"] {
        std::fs::set_permissions(folder.path(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    folder
}

fn submit(folder: &Folder, flags: &str) -> Outcome {
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    Outcome::of(folder.command(&format!("sweep s.ron -o out.csv {flags}")).env("PATH", path))
}

fn run_job(folder: &Folder, id: u32, task: u32) -> Outcome {
    Outcome::of(
        Command::new("sh")
            .arg(folder.path(&format!("job-{id}")))
            .env("SLURM_ARRAY_TASK_ID", task.to_string()),
    )
}

#[test]
fn a_merge_never_takes_the_shards_of_an_earlier_sweep() {
    let folder = cluster();
    submit(&folder, "--seeds 4 --slurm 2");
    assert_eq!([(1, 0), (1, 1), (2, 0)].map(|(id, task)| run_job(&folder, id, task).code), [0; 3]);
    assert_eq!(column(&folder.read("out.csv"), "makespan_ns"), ["1000000"; 4]);

    let folder = folder.with("s.ron", r#"Scenario(host: [Kernel(time: "2ms")])"#);
    assert_has(&submit(&folder, "--seeds 4 --slurm 2").out, &["until then holds earlier results"]);
    let merge = run_job(&folder, 4, 0);
    assert_eq!(merge.code, 2);
    assert_has(&merge.err, &["2 files hold the results of other inputs"]);
    run_job(&folder, 3, 0);
    assert_has(&run_job(&folder, 4, 0).err, &["missing or incomplete: 1/2", "other inputs"]);
    assert_eq!([run_job(&folder, 3, 1).code, run_job(&folder, 4, 0).code], [0, 0]);
    assert_eq!(column(&folder.read("out.csv"), "makespan_ns"), ["2000000"; 4]);
}

#[test]
fn the_users_dependency_and_array_are_for_the_shards_alone() {
    for options in [
        "--sbatch=--dependency=afterok:7 --sbatch=--array=0-15%4",
        "--sbatch=-d --sbatch=afterok:7 --sbatch=-a0-15%4",
        "--sbatch=--dep=afterok:7 --sbatch=--array --sbatch=0-15%4",
    ] {
        let folder = cluster();
        submit(
            &folder,
            &format!(
                "--seeds 10 --slurm 16 --sbatch=--account=a --sbatch=--deadline=now+60 {options}"
            ),
        );
        let calls = folder.read("calls");
        let [array, merge] =
            [0, 1].map(|call| calls.lines().nth(call).unwrap().split_once("--wrap").unwrap().0);
        assert_has(array, &["afterok:7", "0-15%4"]);
        assert_has(merge, &["--account=a --deadline=now+60 --dependency=afterany:1"]);
        assert!(!merge.contains("afterok") && !merge.contains("0-15"), "{merge}");
        assert!((0..16).all(|task| run_job(&folder, 1, task).code == 0));
        assert_has(&run_job(&folder, 2, 0).out, &["10 runs"]);
    }
}

#[test]
fn an_array_that_names_a_shard_too_many_is_not_submitted() {
    let folder = cluster();
    let refused = submit(&folder, "--seeds 8 --slurm 4 --sbatch=--array=1-4");
    assert_has(&refused.err, &["names shard 4", "shards 0 to 3"]);
    assert!(refused.code == 2 && !folder.path("calls").exists());
    assert_eq!(submit(&folder, "--seeds 8 --slurm 4 --sbatch=--array=0,1-3:9%7").code, 0);
}

#[test]
fn an_array_stays_within_the_clusters_limit_and_every_id_is_printed() {
    let folder = cluster();
    let outcome = submit(&folder, "--seeds 6000 --slurm 5000");
    assert_has(&outcome.out, &["1,001 shards as job 1", "Job 2"]);
    assert_has(&folder.read("calls"), &["--array=0-1000 ", "TASK_ID/1001"]);
    assert!(folder.read("job-2").len() < 1_000);

    let outcome = submit(&folder.with("full", ""), "--seeds 4 --slurm 2");
    assert_eq!(outcome.code, 2);
    assert_has(&outcome.out, &["as job 3"]);
    assert_has(&outcome.err, &["job 3 is running", "too many jobs", "run: cmdsim merge"]);
}
