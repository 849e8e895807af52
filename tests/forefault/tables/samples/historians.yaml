# Invented exports of each historian, with settings that read them.
WinCC data log:
  export: |
    "VarName";"TimeString";"VarValue";"Validity";"Time_ms"
    "pump-7_flow";"17.11.2026 08:30:00";119,38;1;46343354166,6667
    "pump-7_temp";"17.11.2026 08:30:00";64,82;1;46343354166,6667
    "pump-7_flow";"17.11.2026 08:31:00";112,79;1;46343354861,1111
    "pump-7_temp";"17.11.2026 08:31:00";0;0;46343354861,1111
    "$RT_OFF$";"17.11.2026 08:31:20";0;2;46343355092,5926
  settings: |
    timezone: Europe/Berlin
    tags:
      rules:
        - match: "{asset}_{sensor}"
WinCC trend control:
  export: |
    "Trend 1 Time";"Trend 1 ValueY";"Trend 2 Time";"Trend 2 ValueY"
    17.11.2026 08:30:00;119,38;17.11.2026 08:30:00;64,82
    17.11.2026 08:31:00;112,79;;
  settings: |
    timezone: Europe/Berlin
    tags:
      rules:
        - {match: Trend 1, asset: pump-7, sensor: flow}
        - {match: Trend 2, asset: pump-7, sensor: temp}
PI DataLink:
  export: |
    ,FI-701.PV,TI-702.PV
    17-Nov-26 08:30:00,119.38,64.82
    17-Nov-26 08:31:00,112.79,I/O Timeout
  settings: |
    timezone: Europe/Berlin
    tags:
      rules:
        - {match: FI-701.PV, asset: pump-7, sensor: flow, unit: m³/h}
        - {match: TI-702.PV, asset: pump-7, sensor: temp, unit: °C}
PI Vision:
  export: |
    Data Source,Time,Value
    \\PISRV\Plant\pump-7|flow,2026-11-17 08:30:00,119.38
    \\PISRV\Plant\pump-7|flow,2026-11-17 08:31:00,112.79
    \\PISRV\Plant\pump-7|temp,2026-11-17 08:30:00,64.82
    \\PISRV\Plant\pump-7|temp,2026-11-17 08:31:00,Bad Input
  settings: |
    timezone: Europe/Berlin
    tags:
      rules:
        - match: '\\PISRV\Plant\{asset}|{sensor}'
Ignition:
  export: |
    "t_stamp","Pumps/pump-7/flow","Pumps/pump-7/temp"
    "2026-11-17 08:30:00.000","119.38","64.82"
    "2026-11-17 08:31:00.000","112.79",""
  settings: |
    timezone: Europe/Berlin
    tags:
      rules:
        - match: Pumps/{asset}/{sensor}
InfluxDB:
  export: |
    #group,false,false,false,false,true,true,true
    #datatype,string,long,dateTime:RFC3339,double,string,string,string
    #default,_result,,,,,,
    ,result,table,_time,_value,_field,_measurement,unit_id
    ,,0,2026-11-17T07:30:00Z,119.38,flow,pumps,pump-7
    ,,0,2026-11-17T07:31:00Z,112.79,flow,pumps,pump-7
    ,,1,2026-11-17T07:30:00Z,64.82,temp,pumps,pump-7
  settings: |
    tables:
      asset_column: unit_id
InfluxQL:
  export: |
    name,tags,time,flow,temp
    pumps,"area=north,unit_id=pump-7",1794900600000000000,119.38,64.82
    pumps,"area=north,unit_id=pump-7",1794900660000000000,112.79,
  settings: |
    tables:
      asset_column: unit_id
Grafana:
  export: |
    "Time","pump-7 flow","pump-7 temp"
    1794900600000,119.38,64.82
    1794900660000,112.79,
  settings: |
    tags:
      rules:
        - match: "{asset} {sensor}"
Home Assistant:
  export: |
    entity_id,state,last_changed
    sensor.pump_7_flow,119.38,2026-11-17T07:30:00.000Z
    sensor.pump_7_flow,112.79,2026-11-17T07:31:00.000Z
    sensor.pump_7_temp,64.82,2026-11-17T07:30:00.000Z
    sensor.pump_7_temp,unavailable,2026-11-17T07:31:00.000Z
  settings: |
    tags:
      rules:
        - {match: "sensor.pump_{number}_{sensor}", asset: "pump-{number}"}
