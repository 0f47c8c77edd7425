# Model-written.
jobs:
  - resume: "Overnight copies running into office hours. Status?"
    next: ["SFP", "transceiver"]
    dead_ends: ["compression", "antivirus"]
    stale: ["iperf"]
    chats:
      - date: "2026-04-01T07:45:00"
        turns:
          - "Nightly backup of fs02 used to take 3h. Now takes 11. Same data volume."
          - "Is the bottleneck CPU, disk or network?"
          - "Turned compression off, no change. Excluded the job from antivirus, no change. Disks are bored."
          - "That leaves the path between the two machines."
          - "Will run iperf between them tonight after the users go home."
          - "Test both directions."
      - date: "2026-04-07T08:10:00"
        turns:
          - "Ran iperf for the fs02 backup. 9.4G one way, 210M the other. Switch says: Te1/0/14 input errors 884213, CRC 884190"
          - "One-way CRC errors point to the physical layer on that port."
          - "Yep. Swapping the SFP next time I'm at the colo. Spare transceiver is in my glovebox, don't ask."
  - resume: "Pick up the accounts dept losing their network folder."
    next: ["group policy", "GPO"]
    dead_ends: ["power saving", "DNS"]
    stale: []
    chats:
      - date: "2026-04-02T11:20:00"
        turns:
          - "Finance's mapped drive on fs01 drops for a few seconds every hour and a half or so. Excel throws a fit. Only finance."
          - "Any chance their network cards are going to sleep?"
          - "Disabled power saving on all six PCs. Still drops. And before you say it, it's not DNS, does the same by IP."
          - "Ninety minutes matches the group policy refresh interval. Check whether their GPO maps the drive with Replace, and change it to Update."
          - "Huh. OK. Will do after month end, they've forbidden me to touch anything."
          - "Sensible. It's a one-setting change when you get there."
  - resume: "What was I doing about power backup for the comms room purchase"
    next: ["Thaddeus", "capex"]
    dead_ends: ["refurbished", "battery packs"]
    stale: []
    chats:
      - date: "2026-04-03T15:00:00"
        turns:
          - "Need to replace the comms room UPS. 2.1kW load, want 20 min. Current one lasts 90 seconds."
          - "Could you keep the chassis and renew the cells?"
          - "Battery packs are discontinued. Refurbished unit was vetoed by the insurer."
          - "Then a new 3 kVA unit with an extension module is about right."
          - "Already have a quote for that, 3,800. Over my limit so I have to write a capex request and get Thaddeus to sign."
          - "Lead with what an hour of downtime costs."
          - "He once asked if we could switch the servers off on weekends. Pray for me."
  - resume: "Mower. Where was I."
    next: ["flywheel key", "flywheel"]
    dead_ends: ["spark plug", "fresh fuel", "carb"]
    stale: []
    chats:
      - date: "2026-04-04T13:30:00"
        turns:
          - "Petrol mower won't start. First go of the year. Coughs and quits."
          - "What has it had so far?"
          - "New spark plug, nothing. Drained it and put in fresh fuel, nothing."
          - "A gummed jet is common after a winter in the shed."
          - "Right. I'll strip the carb and clean it tomorrow."
      - date: "2026-04-11T17:15:00"
        turns:
          - "Cleaned the carb, mower's still dead and now it yanks the cord out of my hand. Son admits he hit a stump with it in October. So next is pulling the top off to look at the flywheel key."
          - "Kickback after an impact fits a sheared one exactly. Disconnect the ignition lead first."
  - resume: "The doc for whoever covers my leave. What's next on it?"
    next: ["dry run", "Wilhelmina"]
    dead_ends: ["screen recordings", "old wiki"]
    stale: []
    chats:
      - date: "2026-04-06T16:40:00"
        turns:
          - "Off for three weeks in June. First time in six years. Writing a runbook so nobody phones me."
          - "Do you have anything to build on?"
          - "Tried salvaging the old wiki, it describes servers we scrapped in 2019. Tried screen recordings, nobody will watch 40 minutes of me breathing."
          - "Short checklists for the most common incidents tend to get used."
          - "That's what I've got now, 12 pages. Not adding a word until Wilhelmina from helpdesk has done a dry run with me out of the room."
          - "Have her mark every place she hesitates."
  - resume: "Anything outstanding on the home media box?"
    next: []
    dead_ends: ["driver", "passthrough"]
    stale: ["Arc card"]
    chats:
      - date: "2026-04-05T20:50:00"
        turns:
          - "Home Jellyfin server stutters on anything 4K. Want hardware transcoding working."
          - "What's it running on?"
          - "VM on an ancient Xeon with a Quadro. GPU passthrough crashes the host. Newer driver on bare metal didn't help, thing can't do HEVC."
          - "Then it needs different hardware."
          - "I'll look for a used Arc card."
      - date: "2026-04-13T21:20:00"
        turns:
          - "Forget the Arc card. Saw the electric bill, unplugged the Jellyfin server and sold it. Project's dead, we own a disc player."
          - "Understood. That certainly ends the stutter."
